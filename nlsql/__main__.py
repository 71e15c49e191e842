from nlsql.cli import main

main()
