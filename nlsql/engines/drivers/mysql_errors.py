"""Whose fault a MySQL or MariaDB error is: the query's, or the set-up's.

The numbers are those of each server's own list, which `perror` prints.
"""

from nlsql.engines.connection import BusyError, InterruptionError, QueryError
from nlsql.snapshot.model import ErrorKind

# A role with few rights gets 1044 for a database that does not exist.
NO_DATABASE = {1044, 1049}

_KILLED = {1317, 1927, 3169}
_LOCKED = {1205, 3572}
_CLIENT_FAULTS = range(2000, 3000)
_SET_UP = {
    *range(1, 1000),  # The operating system's and a storage engine's own numbers.
    *(1004, 1005, 1012, 1013, 1015, 1016, 1017, 1018, 1021, 1023, 1024, 1025, 1026),  # A file.
    *(1028, 1030, 1296, 1297, 1815, 1878, 3675),  # A disk or a storage engine fails.
    *(1033, 1034, 1035, 1194, 1195, 1459, 1707, 1712, 1817, 1877, 3000),  # A table is damaged.
    *(1547, 1548, 1558, 1728, 1805, 3009),  # A system table is.
    *(1812, 1814, 1932, 3185, 3510, 3629),  # A table's file or key is gone.
    *(1126, 1127, 1286, 1524, 3003),  # A library, an engine or a plugin is not loaded.
    *(1356, 1449),  # A view has lost its table or its definer.
    *(1218, 1429, 1430, 1431, 1432, 1433, 1477),  # A foreign server.
    *(1020, 1027, 1206, 1213, 1412, 1615, 1689, 3058, 3101, 3132, 3133, 3177),  # Another session.
    *(1040, 1135, 1203, 1226, 1461, 1637, 3985),  # A quota.
    *(1045, 1129, 1130, 1820, 1862, 3118, 3164, 3955),  # The account is shut out.
    *(1047, 1053, 1077, 1079, 1080, 3032, 3168, 3781, 3782),  # The server is not in service.
    *(1042, 1043, 1081, 1184, 1189, 1190, *range(1152, 1162)),  # The network.
}
# From 4000 on, the two servers give the same number to different errors.
_SET_UP_OF_MYSQL = {4031, 4076, 4078, 4081}
_SET_UP_OF_MARIADB = {4067, 4068, 4150, 4151, 4182, 4185}

_NO_RIGHT = {1044, 1142, 1143, 1227, 1370}
_KINDS: dict[int, ErrorKind] = {1792: "write", 1969: "timeout", 3024: "timeout"}
_KINDS |= dict.fromkeys([1037, 1038, 1041, 1104, 1114, 1436, 3015, 3044, 3170, 3950], "too_large")
_KINDS_OF_MYSQL: dict[int, ErrorKind] = _KINDS | {4082: "too_large"}
# Of syntax and names, so they arise before any row is read.
_BEFORE_ROWS = {1052, 1054, 1055, 1056, 1060, 1064, 1066, 1111, 1140, 1146, 1235, 1248, 1305, 1582}


def number_of(error: Exception) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


def fault_of(error: Exception, *, is_mariadb: bool) -> QueryError | InterruptionError:
    number = number_of(error)
    own = _SET_UP_OF_MARIADB if is_mariadb else _SET_UP_OF_MYSQL
    if not number or any(number in s for s in (_KILLED, _LOCKED, _CLIENT_FAULTS, _SET_UP, own)):
        return interruption(error)
    return QueryError(
        (_KINDS if is_mariadb else _KINDS_OF_MYSQL).get(number, "sql"),
        str(error.args[-1]),
        may_quote_data=number not in _BEFORE_ROWS | _NO_RIGHT,
        # A right can be granted with no change to the data.
        repeatable=number not in _NO_RIGHT,
    )


def interruption(error: Exception) -> InterruptionError:
    number = number_of(error)
    if number in _LOCKED:
        return BusyError("another session holds a lock")
    is_lost = not number or number in _CLIENT_FAULTS
    message = "connection lost" if is_lost else f"MySQL error {number}"
    return InterruptionError(message, was_killed=number in _KILLED)
