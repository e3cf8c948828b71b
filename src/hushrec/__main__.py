from hushrec.cli.main import main

raise SystemExit(main())
