# The chart's values in the lab. `deploy` replaces the tag with one for the build, so that a new build rolls out.
image: {repository: localhost/nodesonde, tag: lab}
config:
  dns:
    services: [confluent/zookeeper, confluent/zookeeper-0-internal]
    external_names: [api.shop.test]
  pods: {namespaces: [confluent]}
  mesh: {ports: [2888]}
  workloads: {stuck_after: 30s}
