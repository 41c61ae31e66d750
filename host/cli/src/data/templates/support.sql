BEGIN;
CREATE TABLE tickets (
    ticket_id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL,
    opened_on TEXT NOT NULL,
    status TEXT NOT NULL,
    subject TEXT NOT NULL
);
INSERT INTO tickets VALUES
    (1, 2, '2026-02-05', 'open', 'Two parts are missing'),
    (2, 1, '2026-01-15', 'closed', 'Wrong address on the invoice'),
    (3, 3, '2026-02-20', 'open', 'How do I return an order?');
COMMIT;
