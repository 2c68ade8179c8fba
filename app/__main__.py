import sys

from ontick.cli import main

sys.exit(main())
