def pytest_addoption(parser):
    parser.addoption("--serial", nargs="+", help="the serial numbers of the units to test")
    parser.addoption("--variant", default="M18", help="their variant")
    parser.addoption("--line", default="runs/motor_line/motor_line.toml", help="the line's station file")
