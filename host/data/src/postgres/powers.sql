-- What the login, or a role that it can become, could do outside its database, and how to take that away.
WITH roles AS MATERIALIZED (
    SELECT oid, rolname, rolsuper, rolreplication, rolcreaterole FROM pg_roles
    WHERE pg_has_role(session_user, oid, 'MEMBER')
), functions AS MATERIALIZED (
    SELECT oid, pronamespace, substring(probin FROM '\w+$') AS library FROM pg_proc
    WHERE probin ~ '/(dblink|adminpack|http|pg_net|pg_background)$'
        OR pronamespace = 'pg_catalog'::regnamespace
            AND proname IN ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_stat_file', 'lo_import', 'lo_export')
)
SELECT power, fix FROM (
    SELECT 1, 'can act as a superuser',
        'log in as a role of its own: CREATE ROLE toolcell LOGIN PASSWORD ''…''; '
        'GRANT SELECT ON ALL TABLES IN SCHEMA public TO toolcell'
    FROM roles WHERE rolsuper
    UNION ALL
    SELECT 2, format('is a member of %I', rolname),
        format('run: REVOKE %I FROM %I, and from the roles that it is a member of', rolname, session_user)
    FROM roles
    WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend')
    UNION ALL
    SELECT 3, 'can manage replication', format('run: ALTER ROLE %I NOREPLICATION', rolname)
    FROM roles WHERE rolreplication
    UNION ALL
    SELECT 4, 'can grant itself any role', format('run: ALTER ROLE %I NOCREATEROLE', rolname)
    FROM roles WHERE rolcreaterole AND current_setting('server_version_num')::int < 160000
    UNION ALL
    SELECT 5, format('can call %s', f.oid::regprocedure),
        CASE WHEN f.pronamespace = 'pg_catalog'::regnamespace
            THEN format('run: REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC, %I', f.oid::regprocedure, r.rolname)
            ELSE format('put the extension where the role has no USAGE: '
                'CREATE SCHEMA restricted; ALTER EXTENSION %I SET SCHEMA restricted', f.library) END
    FROM roles r, functions f
    WHERE has_function_privilege(r.oid, f.oid, 'EXECUTE') AND has_schema_privilege(r.oid, f.pronamespace, 'USAGE')
) found (rank, power, fix)
ORDER BY rank LIMIT 1
