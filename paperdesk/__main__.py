from paperdesk.interrupts import ending_at_ctrl_c


def start() -> None:
    with ending_at_ctrl_c():  # while the commands load
        from paperdesk.cli.main import main
    main()


if __name__ == "__main__":
    start()
