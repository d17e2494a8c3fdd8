from fnotool.cli.app import main

main()
