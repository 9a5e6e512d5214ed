import sys

from fastgbdt.cli import main

sys.exit(main())
