CREATE TABLE tasks (
    id         TEXT PRIMARY KEY,
    caller     TEXT NOT NULL,
    listed     INTEGER NOT NULL,
    owner      TEXT,
    version    INTEGER NOT NULL,
    -- The value of `clock` at the latest update, by which other processes find changes.
    changed    INTEGER,
    created_at INTEGER NOT NULL,
    -- NULL while the task is unfinished.
    expires_at INTEGER,
    record     TEXT NOT NULL,
    request    BLOB NOT NULL,
    reply      BLOB
) STRICT;

CREATE INDEX tasks_by_caller ON tasks (caller, created_at);
CREATE INDEX tasks_by_change ON tasks (changed) WHERE changed IS NOT NULL;
CREATE INDEX tasks_by_expiry ON tasks (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tasks_by_owner ON tasks (owner) WHERE expires_at IS NULL;

CREATE TABLE clock (now INTEGER NOT NULL) STRICT;
INSERT INTO clock VALUES (0);

-- Kept by triggers, so that checking max_tasks costs the same however many tasks there are.
CREATE TABLE unfinished (caller TEXT PRIMARY KEY, tasks INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TRIGGER count_new AFTER INSERT ON tasks WHEN new.expires_at IS NULL BEGIN
    INSERT INTO unfinished VALUES (new.caller, 1) ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER count_ended AFTER UPDATE OF expires_at ON tasks
WHEN old.expires_at IS NULL AND new.expires_at IS NOT NULL BEGIN
    UPDATE unfinished SET tasks = tasks - 1 WHERE caller = old.caller;
END;

CREATE TRIGGER count_removed AFTER DELETE ON tasks WHEN old.expires_at IS NULL BEGIN
    UPDATE unfinished SET tasks = tasks - 1 WHERE caller = old.caller;
END;
