"""Stuck rollouts, images and volumes. These rules come late, since they leave out what earlier ones explain."""

from nodesonde.diagnosis.case import Rule
from nodesonde.diagnosis.workloads.images import image_pull_failing
from nodesonde.diagnosis.workloads.rollouts import rollout_stuck
from nodesonde.diagnosis.workloads.volumes import storage_class_binds_early, volume_node_gone, volume_placement_conflict

RULES: tuple[Rule, ...] = (
    volume_node_gone,
    volume_placement_conflict,
    image_pull_failing,
    rollout_stuck,
    storage_class_binds_early,
)
