-- Each function of a name: its full name, its comment, how many inputs have defaults, and its inputs.
SELECT format('%I.%I', n.nspname, p.proname), obj_description(p.oid, 'pg_proc'), p.pronargdefaults,
    (SELECT coalesce(json_agg(json_build_array(nullif(a.name, ''), format_type(a.type, NULL)) ORDER BY a.n), '[]')
        FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargnames, p.proargmodes)
            WITH ORDINALITY a (type, name, mode, n)
        WHERE coalesce(a.mode, 'i') IN ('i', 'b', 'v'))
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE p.prokind = 'f' AND p.provariadic = 0
    AND (p.proname = :name::text AND n.nspname = ANY (current_schemas(false) || coalesce(:schema::name, 'public'))
        OR n.nspname || '.' || p.proname = :name::text)
