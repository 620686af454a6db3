from optadvisor.cli.app import main

main()
