//! The client library's settings for one of a URL's hosts. It has no way to take a host out, so all else is copied.

use tokio_postgres::{Config, config::Host};

pub(super) fn for_one_host(all: &Config, index: usize) -> Config {
    let mut one = Config::new();
    match &all.get_hosts()[index] {
        Host::Tcp(name) => one.host(name),
        Host::Unix(folder) => one.host_path(folder),
    };
    if let Some(&address) = all.get_hostaddrs().get(index) {
        one.hostaddr(address);
    }
    if let Some(&port) = all.get_ports().get(index).or(all.get_ports().first()) {
        one.port(port);
    }
    copy(&mut one, all.get_user(), Config::user);
    copy(&mut one, all.get_password(), Config::password);
    copy(&mut one, all.get_dbname(), Config::dbname);
    copy(&mut one, all.get_options(), Config::options);
    copy(&mut one, all.get_application_name(), Config::application_name);
    copy(&mut one, all.get_connect_timeout().copied(), Config::connect_timeout);
    copy(&mut one, all.get_tcp_user_timeout().copied(), Config::tcp_user_timeout);
    copy(&mut one, all.get_keepalives_interval(), Config::keepalives_interval);
    copy(&mut one, all.get_keepalives_retries(), Config::keepalives_retries);
    one.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
    one.ssl_mode(all.get_ssl_mode()).ssl_negotiation(all.get_ssl_negotiation());
    one.target_session_attrs(all.get_target_session_attrs()).channel_binding(all.get_channel_binding());
    one
}

fn copy<T>(config: &mut Config, value: Option<T>, set: fn(&mut Config, T) -> &mut Config) {
    if let Some(value) = value {
        set(config, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_other_setting_is_kept() {
        let rest = "user=u password=p dbname=d options=o application_name=a connect_timeout=1 tcp_user_timeout=2 keepalives=0 \
                    keepalives_idle=3 keepalives_interval=4 keepalives_retries=5 sslmode=require sslnegotiation=direct \
                    target_session_attrs=read-write channel_binding=require";
        let parse = |hosts: &str| format!("{hosts} {rest}").parse::<Config>().unwrap();
        let all = parse("host=a,b hostaddr=127.0.0.1,127.0.0.2 port=1,2");
        assert_eq!(for_one_host(&all, 1), parse("host=b hostaddr=127.0.0.2 port=2"));
    }
}
