import sys

from tokenbale.cli import main

sys.exit(main())
