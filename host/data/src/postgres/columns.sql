-- The columns that the current role may read: table, its comment, column, type, what it refers to, its comment.
SELECT c.oid::regclass::text, CASE WHEN row_number() OVER (PARTITION BY c.oid ORDER BY a.attnum) = 1
        THEN obj_description(c.oid, 'pg_class') END,
    quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
    (SELECT k.confrelid::regclass::text || '.' || quote_ident(f.attname) FROM pg_constraint k
        JOIN pg_attribute f ON f.attrelid = k.confrelid AND f.attnum = k.confkey[array_position(k.conkey, a.attnum)]
        WHERE k.conrelid = c.oid AND k.contype = 'f' LIMIT 1),
    col_description(c.oid, a.attnum)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
    AND n.nspname !~ '^pg_' AND n.nspname != 'information_schema' AND n.nspname = coalesce(:schema::name, n.nspname)
    AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
ORDER BY 1, a.attnum
