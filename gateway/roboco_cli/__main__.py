from roboco_cli.main import main

main()
