-- Until then no lease counts as lapsed: a replica has just come back from an outage.
ALTER TABLE lro_meta ADD grace_until timestamptz NOT NULL DEFAULT '-infinity';
ALTER TABLE lro_meta ADD signing_key bytea NOT NULL
    DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid());

CREATE TABLE lro_tasks (
    id         text COLLATE "C" PRIMARY KEY,
    caller     text COLLATE "C" NOT NULL,
    listed     boolean NOT NULL,
    owner      text COLLATE "C",
    version    bigint NOT NULL,
    twin_key   text COLLATE "C",
    created_at bigint NOT NULL,
    -- NULL while the task is unfinished.
    expires_at bigint,
    -- Bytes, so that they come back as they went in, whatever the database's encoding.
    record     bytea NOT NULL,
    request    bytea NOT NULL,
    reply      bytea
);

CREATE INDEX lro_tasks_by_caller ON lro_tasks (caller, created_at);
CREATE INDEX lro_tasks_by_expiry ON lro_tasks (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX lro_tasks_by_owner ON lro_tasks (owner) WHERE expires_at IS NULL;
CREATE UNIQUE INDEX lro_tasks_by_twin ON lro_tasks (twin_key)
    WHERE expires_at IS NULL AND twin_key IS NOT NULL;

-- A caller's unfinished tasks are the sum of its shards, so that writers seldom share a row.
CREATE TABLE lro_unfinished (
    caller text COLLATE "C",
    shard  integer,
    tasks  bigint NOT NULL,
    PRIMARY KEY (caller, shard)
);

CREATE FUNCTION lro_task_written() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change integer := (TG_OP <> 'DELETE' AND new.expires_at IS NULL)::integer
                    - (TG_OP <> 'INSERT' AND old.expires_at IS NULL)::integer;
BEGIN
    IF change <> 0 THEN
        INSERT INTO lro_unfinished AS counts
        VALUES (coalesce(new.caller, old.caller), pg_backend_pid() % 32, change)
        ON CONFLICT (caller, shard) DO UPDATE SET tasks = counts.tasks + change;
    END IF;
    IF TG_OP = 'UPDATE' THEN
        PERFORM pg_notify('lro', 'task ' || new.id || ' ' || new.version);
        IF new.owner IS NULL AND old.owner IS NOT NULL THEN
            PERFORM pg_notify('lro', 'departure');
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER lro_task_written AFTER INSERT OR UPDATE OR DELETE ON lro_tasks
    FOR EACH ROW EXECUTE FUNCTION lro_task_written();

CREATE FUNCTION lro_has_room(who text, max_tasks bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Far from the limit, inserts need not take turns.
    IF (SELECT coalesce(sum(tasks), 0) FROM lro_unfinished WHERE caller = who) + 1000 < max_tasks THEN
        RETURN true;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('lro tasks'), hashtext(who));
    RETURN (SELECT coalesce(sum(tasks), 0) FROM lro_unfinished WHERE caller = who) < max_tasks;
END $$;

CREATE TABLE lro_processes (
    id       text COLLATE "C" PRIMARY KEY,
    seen_at  timestamptz NOT NULL,
    presence bytea NOT NULL
);

-- A lease lasts 10 seconds on this clock, and no time in which the database was down counts.
CREATE VIEW lro_living AS
    SELECT lro_processes.* FROM lro_processes, lro_meta
    WHERE grace_until > now()
       OR greatest(seen_at, pg_postmaster_start_time()) > now() - interval '10 seconds';

CREATE TABLE lro_rates (
    key        text COLLATE "C",
    call       bigint,
    at         timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (key, call)
);

CREATE INDEX lro_rates_by_expiry ON lro_rates (expires_at);

-- Counts a call and returns NULL, or returns the seconds until there is room for it.
CREATE FUNCTION lro_charge(what text, most bigint, seconds float8) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    span    interval := make_interval(secs => seconds);
    latest  bigint;
    free_at timestamptz;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('lro rates'), hashtext(what));
    SELECT coalesce(max(call), 0) INTO latest FROM lro_rates WHERE key = what;
    SELECT at + span INTO free_at FROM lro_rates WHERE key = what AND call = latest + 1 - most;
    IF free_at > clock_timestamp() THEN
        RETURN extract(epoch FROM free_at - clock_timestamp());
    END IF;
    INSERT INTO lro_rates VALUES (what, latest + 1, clock_timestamp(), clock_timestamp() + span);
    RETURN NULL;
END $$;

CREATE TABLE lro_slots (
    process text COLLATE "C",
    ticket  bigint,
    arrival bigint GENERATED ALWAYS AS IDENTITY,
    queue   text COLLATE "C" NOT NULL,
    width   bigint NOT NULL,
    PRIMARY KEY (process, ticket)
);

-- Makes these the tickets of one process, and returns those whose turn it is.
CREATE FUNCTION lro_hold_slots(who text, tickets bigint[], queues text[], widths bigint[])
RETURNS SETOF bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('lro slots'), 0);
    DELETE FROM lro_slots
    WHERE CASE WHEN process = who THEN ticket NOT IN (SELECT unnest(tickets))
               ELSE process NOT IN (SELECT id FROM lro_living) END;
    IF FOUND THEN
        PERFORM pg_notify('lro', 'slots');
    END IF;
    INSERT INTO lro_slots (process, ticket, queue, width)
    SELECT who, t, q, w FROM unnest(tickets, queues, widths) AS held (t, q, w)
    WHERE t NOT IN (SELECT ticket FROM lro_slots WHERE process = who) ORDER BY t;
    RETURN QUERY
        SELECT ticket FROM (
            SELECT process, ticket,
                   row_number() OVER (PARTITION BY queue ORDER BY arrival) AS place,
                   first_value(width) OVER (PARTITION BY queue ORDER BY arrival DESC) AS newest_width
            FROM lro_slots
        ) AS places WHERE process = who AND place <= newest_width;
END $$;

CREATE TABLE lro_sessions (
    key        text COLLATE "C" PRIMARY KEY,
    state      bytea NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE INDEX lro_sessions_by_expiry ON lro_sessions (expires_at);
