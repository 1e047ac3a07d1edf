import sys

from iceman_edge.cli import main

sys.exit(main())
