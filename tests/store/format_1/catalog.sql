PRAGMA application_id = 1416776814;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE annotations (run TEXT PRIMARY KEY, tag INTEGER, remark TEXT);
INSERT INTO "annotations" VALUES('upload:nightly',3,'kept');
CREATE TABLE baselines (name TEXT PRIMARY KEY, run TEXT NOT NULL, moved_ns INTEGER NOT NULL);
INSERT INTO "baselines" VALUES('main','upload:nightly',1798174598909537889);
CREATE TABLE labels (run TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (run, key));
INSERT INTO "labels" VALUES('upload:nightly','branch','main');
CREATE TABLE uploads (
            name TEXT PRIMARY KEY, folder TEXT NOT NULL UNIQUE, content_sha256 TEXT NOT NULL,
            unpacked_bytes INTEGER NOT NULL, uploaded_ns INTEGER NOT NULL);
INSERT INTO "uploads" VALUES('nightly','ffffffffffffffffffffffffffffffff','b61a1aa5a37e7c70d40a173bd014fc0a6d2858c68c363814c9ebf16f7422fb50',315,1798174598802044655);
CREATE INDEX labels_by_key ON labels (key, value);
COMMIT;
