from symfeat._cli import main

main()
