import sys

from nodesonde.cli import main

sys.exit(main())
