from pleat_cli.main import main

raise SystemExit(main())
