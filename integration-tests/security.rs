//! TLS, SASL and the least rights on a real broker, and who may use HTTP.

use crate::support::{Node, Payments, Project, certify, kafka, output_of};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use std::{
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

const PORT: u16 = 25_092;

/// A token with no signature, which runs out so many seconds from now.
fn unsecured_token(user: &str, seconds: i64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed();
    let claims = format!(r#"{{"sub":"{user}","exp":{}}}"#, now + seconds);
    format!("{}.{}.", URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), URL_SAFE_NO_PAD.encode(claims))
}

#[test]
fn each_way_to_log_in_works_with_only_the_rights_that_the_manual_lists() {
    let keys = Project::new("");
    for name in ["broker", "client", "stranger"] {
        certify(&keys.path(""), name);
    }
    keys.write("broker.pem", keys.read("broker.key") + &keys.read("broker.crt"));
    keys.write("password", "scram-password\n");
    let path = |name: &str| keys.path(name).display().to_string();
    let listeners = format!(
        "PLAINTEXT://127.0.0.1:{PORT},CONTROLLER://127.0.0.1:{},MUTUAL://127.0.0.1:{},LOGIN://127.0.0.1:{}",
        PORT + 100,
        PORT + 200,
        PORT + 300
    );
    let module = "org.apache.kafka.common.security";
    let login = "listener.name.login";
    let node = Node::start(
        PORT,
        &format!(
            "listeners={listeners}\nadvertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,MUTUAL:SSL,LOGIN:SASL_SSL
ssl.keystore.type=PEM\nssl.keystore.location={}\nssl.truststore.type=PEM\nssl.truststore.location={}
listener.name.mutual.ssl.client.auth=required\nssl.principal.mapping.rules=RULE:^CN=client$/job/,DEFAULT
{login}.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
{login}.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_job=\"plain-password\";
{login}.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
{login}.oauthbearer.sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\nsuper.users=User:ANONYMOUS",
            path("broker.pem"),
            path("client.crt")
        ),
    );
    let mut job = Payments::new("opaque");
    let name = job.name.clone();
    node.script("java org.apache.kafka.tools.ConfigCommand --alter --entity-type users --entity-name job --add-config SCRAM-SHA-512=[password=scram-password]");
    for rights in [
        format!("--topic {name}-in --group {name} --group {name}-tine-owners --operation Read"),
        format!("--topic {name}-out --transactional-id {name}-tine-0 --operation Write"),
        format!(
            "--topic {name}-tine-ledger --operation Create --operation Read --operation Write --operation DescribeConfigs"
        ),
    ] {
        node.script(&format!("tool AclCommand --add --allow-principal User:job {rights}"));
    }

    let sasl =
        |mechanism: &str| format!("security.protocol: sasl_ssl, sasl.mechanism: {mechanism}, sasl.username: job");
    let mutual = |who: &str| {
        format!("security.protocol: ssl, ssl.certificate.location: {0}.crt, ssl.key.location: {0}.key", path(who))
    };
    let configure = |job: &Payments, listener: u16, properties: &str| {
        job.project.write("settings.yaml", format!("kafka: {{ssl.ca.location: {}, {properties}}}", path("broker.crt")));
        format!("--config settings.yaml --brokers 127.0.0.1:{}", PORT + listener)
    };
    keys.write("token", unsecured_token("job", 3600) + "\n");
    let ways = [
        (200, mutual("client")),
        (300, sasl("PLAIN") + ", sasl.password: plain-password"),
        (300, sasl("SCRAM-SHA-512") + ", sasl.password.file: " + &path("password")),
        (
            300,
            sasl("OAUTHBEARER")
                + ", enable.sasl.oauthbearer.unsecure.jwt: true, sasl.oauthbearer.config: principal=job",
        ),
        (300, sasl("OAUTHBEARER") + ", sasl.oauthbearer.token.file: " + &path("token")),
        (300, sasl("OAUTHBEARER") + ", sasl.oauthbearer.token.command: /bin/cat " + &path("token")),
    ];
    for (listener, properties) in ways {
        job.send(20);
        let outcome = job
            .project
            .tine(&format!("run job.yaml --until-idle --log-level debug {}", configure(&job, listener, &properties)));
        assert!(!outcome.stderr.contains("-password"));
        outcome.succeeds();
        job.check("");
    }
    for (listener, properties, cause) in
        [(300, sasl("PLAIN") + ", sasl.password: wrong-password", "uthentication"), (200, mutual("stranger"), "SSL")]
    {
        let mut daemon = job.project.start(&configure(&job, listener, &properties));
        let reason = daemon.wait_for("Waiting: ");
        assert!(
            reason.contains(cause) && !(daemon.get("/v1/status").body + &daemon.log).contains("wrong-password"),
            "{reason}"
        );
    }
    assert!(!kafka::read_committed(&job.output).is_empty());

    // A job does not start without a token, is refused with one that has run out, and goes on once the file has a good one.
    let properties = sasl("OAUTHBEARER") + ", sasl.oauthbearer.token.file: " + &path("later");
    let flags = configure(&job, 300, &properties);
    job.project.tine(&format!("run job.yaml {flags}")).fails(1, &["gives no token"]);
    let expired = unsecured_token("job", -3600);
    keys.write("later", &expired);
    let mut daemon = job.project.start(&flags);
    daemon.wait_for("uthentication");
    keys.write("later", keys.read("token"));
    job.send(20);
    daemon.await_records("payments", 20);
    assert!(!daemon.catch_up().contains(&expired) && !daemon.log.contains(keys.read("token").trim()));
}

const QUERIED: &str = "name: t
spouts: {input: {file: {path: job.yaml}, format: text}}
streams: {count: {from: input, steps: [{persistent_aggregate: {state: lines, fields: {n: count(*)}}}]}}
queries: {echo: {steps: []}}";

/// The status of each route that shows data, and then of the metrics.
fn statuses(project: &Project, base: &str, options: &[&str]) -> String {
    let status = |route: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"])
            .args(options)
            .arg(format!("{base}{route}"));
        String::from_utf8(output_of(curl.current_dir(project.path("")), b"")).unwrap()
    };
    ["/v1/status", "/v1/state/lines", "/drpc/echo/a", "/metrics"].map(status).join(" ")
}

#[test]
fn data_needs_the_token_where_there_is_one_and_may_come_over_tls() {
    let project = Project::new(QUERIED).with("TINE_HTTP_TOKEN_FILE", "token").with("TINE_TLS_CERT", "tine.crt");
    certify(&project.path(""), "tine");
    project.write("token", "the-token\n");
    project.tine("run job.yaml").fails(2, &["--tls-key"]);
    let mut daemon = project.start("--stay --tls-key tine.key");
    let address = daemon.wait_for("Listening on https://");
    daemon.wait_for("Done");
    let with = |token: &str| {
        statuses(
            &project,
            &format!("https://{address}"),
            &["--cacert", "tine.crt", "-H", &format!("Authorization: Bearer {token}")],
        )
    };
    assert_eq!([with("the-token"), with("the-toke")], ["200 200 200 200", "401 401 401 200"]);
    assert_eq!(project.tine(&format!("query echo a --listen {address}")).succeeds().trim(), r#"[["a"]]"#);
    project.write("token", "another");
    project.tine(&format!("query echo a --listen {address}")).fails(2, &["TINE_HTTP_TOKEN"]);
    assert!(!daemon.catch_up().contains("the-token"));
}

#[test]
fn with_no_token_data_is_for_this_machine_alone_unless_told_otherwise() {
    let project = Project::new(QUERIED);
    let cases = [
        ("", "localhost", "200 200 200 200"),
        ("", "rebound.example", "403 403 403 200"),
        ("--listen 0.0.0.0:0", "localhost", "403 403 403 200"),
        ("--allow-anonymous", "tine.example", "200 200 200 200"),
    ];
    for (flags, host, expected) in cases {
        let mut daemon = project.start(&format!("--stay {flags}"));
        daemon.wait_for("Done");
        let base = format!("http://{}", daemon.address().replace("0.0.0.0", "127.0.0.1"));
        assert_eq!(statuses(&project, &base, &["-H", &format!("Host: {host}")]), expected, "{flags} {host}");
    }
}
