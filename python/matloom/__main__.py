"""`python -m matloom`."""

from matloom._cli import main

raise SystemExit(main())
