"""Builds the example's database, with made-up rows.

python database.py shop.sqlite
python database.py postgresql://…       in an empty database
python database.py shop.sqlite --sell   then adds some orders
"""

import argparse
import sqlite3
from contextlib import closing
from typing import Any

TABLES = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, company TEXT, city TEXT, email TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, category TEXT, price NUMERIC(8, 2));
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER REFERENCES customers,
    product_id INTEGER REFERENCES products,
    status TEXT,
    total NUMERIC(8, 2),
    placed_on DATE,
    due_on DATE
);
INSERT INTO customers VALUES
    (1, 'Harbour Cafe', 'Oslo', 'harbour@example.com'),
    (2, 'Hilltop Bakery', 'Oslo', 'hilltop@example.com'),
    (3, 'Station Kiosk', 'Bergen', 'station@example.com'),
    (4, 'Old Mill Hotel', 'Lund', 'mill@example.com'),
    (5, 'Corner Deli', 'Bergen', 'corner@example.com');
INSERT INTO products VALUES
    (1, 'Espresso beans', 'coffee', 18.5), (2, 'Filter beans', 'coffee', 14.25),
    (3, 'Green tea', 'tea', 9.75), (4, 'Grinder', 'equipment', 240), (5, 'Kettle', 'equipment', 65);
INSERT INTO orders VALUES
    (1, 1, 1, 'paid', 185, '2024-01-09', '2024-01-23'),
    (2, 2, 2, 'paid', 57, '2024-01-17', '2024-01-31'),
    (3, 3, 3, 'refunded', 19.5, '2024-02-02', '2024-02-16'),
    (4, 1, 4, 'paid', 240, '2024-02-13', '2024-02-27'),
    (5, 4, 1, 'open', 92.5, '2024-02-20', '2024-03-05'),
    (6, 3, 2, 'paid', 42.75, '2024-03-01', '2024-03-15'),
    (7, 4, 3, 'paid', 29.25, '2024-03-08', '2024-03-22'),
    (8, 2, 1, 'open', 37, '2024-03-15', '2024-03-29'),
    (9, 1, 2, 'paid', 28.5, '2024-03-15', '2024-03-29')
"""
SALES = """
INSERT INTO orders VALUES
    (10, 3, 4, 'paid', 480, '2024-03-15', '2024-03-29'),
    (11, 2, 3, 'open', 9.75, '2024-03-15', '2024-03-29')
"""


def connect(db: str) -> Any:
    if "://" not in db:
        return sqlite3.connect(db)
    import psycopg

    return psycopg.connect(db)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the example's database.")
    parser.add_argument("db", help="a SQLite file, or a postgresql:// URL")
    parser.add_argument("--sell", action="store_true", help="add orders to one that is built")
    given = parser.parse_args()
    with closing(connect(given.db)) as connection:
        for statement in (SALES if given.sell else TABLES).split(";"):
            connection.execute(statement)
        connection.commit()
