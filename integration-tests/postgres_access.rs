//! The ways to reach Postgres: through a pooler, with a client's certificate, by a file of passwords, and among several hosts.

use crate::support::{KillOnDrop, Postgres, Project, certify, eventually, output_of};
use std::{net::TcpStream, os::unix::fs::PermissionsExt, process::Command};

/// Writes many small batches to two tables with keys, one of which refuses a row.
const JOB: &str = "name: t
batch: {max_records: 5}
spouts:
  input: {file: {path: in*}, fields: {k: int, v: int}}
streams:
  rows:
    from: input
    to: {postgres: {url: '${PG}', table: t, key: [k], on_refusal: set_aside}}
  others:
    from: input
    steps: [map: {name: \"'k' || k\"}]
    to: {postgres: {url: '${PG}', table: u, key: [name]}}";

fn job(postgres: &Postgres) -> Project {
    postgres.sql("CREATE TABLE t (k bigint PRIMARY KEY, v bigint CHECK (v <> 13))");
    Project::new(JOB)
}

/// Runs the job with a URL over some new rows, and checks the tables.
#[track_caller]
fn write_through(project: &mut Project, postgres: &Postgres, url: &str, round: i64) {
    let rows = (0..60).map(|row| format!("{{\"k\":{},\"v\":{}}}\n", row % 20, 100 * round + row));
    project.write(&format!("in{round}"), rows.collect::<String>());
    project.variables.push(("PG".to_owned(), url.to_owned()));
    project.tine("run job.yaml").succeeds();
    assert_eq!(postgres.sql("SELECT sum(v), (SELECT count(*) FROM u) FROM t"), format!("{}|20", 2000 * round + 990));
}

#[test]
fn the_sink_works_through_pgbouncer_in_transaction_mode() {
    const PORT: u16 = 24_032;
    let postgres = Postgres::start(24_031);
    let mut project = job(&postgres);
    let server_port = postgres.sql("SHOW port");
    project.write(
        "pgbouncer.ini",
        format!(
            "[databases]\npostgres = host=127.0.0.1 port={server_port} user=tine password=tine-password\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {PORT}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 3\nmin_pool_size = 3\nserver_round_robin = 1\n"
        ),
    );
    std::fs::set_permissions(project.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let mut pooler = Command::new("/usr/sbin/pgbouncer");
    // It refuses to run as root.
    if output_of(Command::new("id").arg("-u"), b"") == b"0\n" {
        pooler.args(["-u", "nobody"]);
    }
    let mut pooler = KillOnDrop(pooler.arg("-q").arg(project.path("pgbouncer.ini")).spawn().unwrap());
    eventually("PgBouncer", || {
        assert!(pooler.0.try_wait().unwrap().is_none(), "PgBouncer did not start");
        TcpStream::connect(("127.0.0.1", PORT)).ok()
    });

    let url = format!("postgres://tine@127.0.0.1:{PORT}/postgres");
    for round in 0..3 {
        write_through(&mut project, &postgres, &url, round);
    }
    assert_eq!(postgres.sql("SELECT count(*) FROM tine_refused"), "1");
    let staging_tables =
        "SELECT count(*) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r' GROUP BY relnamespace";
    assert_eq!(postgres.sql(&format!("SELECT max(count) FROM ({staging_tables}) AS sessions")), "2");
    for _ in 0..3 {
        let left = "SELECT current_setting('lock_timeout'), count(*) FROM pg_prepared_statements";
        assert_eq!(output_of(Command::new("psql").args([&url, "-XAtc", left]), b""), b"0|0\n");
    }
}

#[test]
fn libpqs_parameters_say_whom_to_reach_and_how_to_log_in() {
    let postgres = Postgres::start(24_041);
    let replica = Postgres::start(24_051);
    replica.sql("ALTER ROLE tine SET default_transaction_read_only = on");
    let mut project = job(&postgres);
    let port = postgres.sql("SHOW port");
    let hosts = format!("127.0.0.1:{},127.0.0.1:{port}", replica.sql("SHOW port"));
    project.write("passwords", "other:*:*:*:wrong\n127.0.0.1:*:postgres:tine:tine-password\n");
    let url =
        format!("postgres://tine@{hosts}/postgres?passfile=passwords&target_session_attrs=primary&gssencmode=disable");
    write_through(&mut project, &postgres, &url, 1);

    // With no TLS, a certificate is not even looked for.
    project.variables.push(("PG".to_owned(), format!("{}?sslmode=disable&sslcert=absent.crt", postgres.url)));
    project.tine("validate job.yaml").succeeds();

    certify(&project.path(""), "tine");
    let encrypt = "ec -in tine.key -aes128 -passout pass:sesame -out locked.key";
    output_of(Command::new("openssl").args(encrypt.split(' ')).current_dir(project.path("")), b"");
    let server = postgres.folder.path();
    std::fs::copy(project.path("tine.crt"), server.join("client.crt")).unwrap();
    std::fs::write(
        server.join("data/pg_hba.conf"),
        "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n",
    )
    .unwrap();
    let mut settings = std::fs::read_to_string(server.join("data/postgresql.conf")).unwrap();
    settings += "ssl_ca_file = '../client.crt'\n";
    std::fs::write(server.join("data/postgresql.conf"), settings).unwrap();
    postgres.script(&["crash"]);
    postgres.script(&["start"]);
    // The test's own psql needs the certificate too.
    let with_certificate = format!("{}?sslcert={}&sslkey=", postgres.url, project.path("tine.crt").display());
    std::fs::write(server.join("url"), format!("{with_certificate}{}", project.path("tine.key").display())).unwrap();

    project.variables.push(("PG".to_owned(), postgres.url.clone()));
    project.tine("run job.yaml").fails(1, &["certificate"]);
    project.variables.push(("PG".to_owned(), format!("{with_certificate}locked.key")));
    project.tine("run job.yaml").fails(2, &["`sslpassword`"]);
    write_through(&mut project, &postgres, &format!("{with_certificate}locked.key&sslpassword=sesame"), 2);
}
