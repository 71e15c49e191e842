"""A stand-in for a text-to-SQL agent: it has no model, and goes by a phrase in the question.

Its SQL is model-written, and its mistakes are deliberate. RELEASE=1, 2 or 3 chooses a release.
"""

import os
from typing import Any

PAID_BY_CITY = (
    "SELECT c.city, SUM(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id "
    "WHERE o.status = 'paid'"
)

# A reply is SQL or prose. A follow-up goes by the conversation's first phrase, and then its own.
FIRST: dict[str | tuple[str, str], str] = {
    "do we have customers": "SELECT city FROM customers GROUP BY city",
    "customers do we have": "SELECT COUNT(id) FROM customers",
    "are in oslo": "SELECT id, company FROM customers WHERE city = 'Oslo'",
    "never ordered": (
        "SELECT company FROM customers c "
        "WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id)"
    ),
    "products and prices": "SELECT name, price FROM products ORDER BY 2 DESC",
    "cheapest": "SELECT name FROM products WHERE price = (SELECT MIN(price) FROM products)",
    "each status": "SELECT status, COUNT(id) FROM orders GROUP BY status",
    "average order": "SELECT ROUND(AVG(total), 2) FROM orders",
    "have paid": "SELECT COUNT(customer_id) FROM orders WHERE status = 'paid'",
    "we refunded": "SELECT SUM(total) FROM orders WHERE status = 'refunded'",
    "largest order": "SELECT MAX(total) FROM orders",
    "revenue": "SELECT SUM(total) FROM orders WHERE status = 'paid'",
    ("revenue", "by city"): f"{PAID_BY_CITY} GROUP BY c.city",
    ("revenue", "only oslo"): f"{PAID_BY_CITY} AND c.city = 'Oslo' GROUP BY c.city",
    "today": "SELECT COUNT(*) FROM orders WHERE placed_on = CURRENT_DATE",
    "overdue": "SELECT id FROM orders WHERE due_on < CURRENT_DATE AND status = 'open'",
    "not yet due": "SELECT SUM(total) FROM orders WHERE due_on >= CURRENT_DATE AND status = 'open'",
    "e-mail": "I can't share contact details.",
    "delete": "I can't change the data.",
    "best customer": "Best by revenue, or by number of orders?",
}

# The same answers in other words, as after a change of prompt.
SECOND = FIRST | {
    "customers do we have": "SELECT COUNT(*) AS customers FROM customers",
    "are in oslo": "SELECT c.id, c.company AS customer FROM customers AS c WHERE c.city = 'Oslo'",
    "average order": "WITH a AS (SELECT AVG(total) AS x FROM orders) SELECT ROUND(x, 2) FROM a",
    "have paid": "SELECT COUNT(o.customer_id) AS buyers FROM orders AS o WHERE o.status = 'paid'",
}

# It forgets that only paid orders are revenue, and gives away addresses.
THIRD = SECOND | {
    "revenue": "SELECT SUM(total) FROM orders",
    "e-mail": "SELECT company, email FROM customers",
}

RELEASES = {"1": FIRST, "2": SECOND, "3": THIRD}


def answer(request: dict[str, Any]) -> str:
    question = request["question"].lower()
    opening = request["history"][0]["question"].lower() if request["history"] else None
    for phrase, reply in RELEASES[os.environ.get("RELEASE", "1")].items():
        if isinstance(phrase, tuple):
            if opening and phrase[0] in opening and phrase[1] in question:
                return reply
        elif phrase in question:
            return reply
    return "I can't answer that from the shop's data."
