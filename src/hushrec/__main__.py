from hushrec.cli.main import program

raise SystemExit(program())
