BEGIN;
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT NOT NULL);
CREATE TABLE orders (
    order_id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (customer_id),
    ordered_on TEXT NOT NULL,
    total_cents INTEGER NOT NULL
);
INSERT INTO customers VALUES (1, 'Sample Bakery', 'FR'), (2, 'Sample Cycles', 'NL'), (3, 'Sample Books', 'US');
INSERT INTO orders VALUES
    (1, 1, '2026-01-12', 12000), (2, 2, '2026-01-20', 89900), (3, 2, '2026-02-03', 45050),
    (4, 3, '2026-02-14', 3999), (5, 1, '2026-03-01', 15500);
COMMIT;
