//! The sockets that the server listens on.

use anyhow::Context;
use firestellar::firehose::Settings;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;

/// `host:port`. A bare port is on loopback, and `:port` is on every interface, as in firecore.
pub(super) fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    let (host, port) = text.rsplit_once(':').unwrap_or(("127.0.0.1", text));
    if text.contains('*') {
        return Err("there is no built-in certificate: drop the * and give --tls-cert and --tls-key".to_owned());
    }
    let port: u16 = port.parse().map_err(|_| "expected host:port, such as 127.0.0.1:10015")?;
    Ok(format!("{}:{port}", if host.is_empty() { "0.0.0.0" } else { host }))
}

pub(super) async fn bind(addresses: &[String], settings: &Settings) -> anyhow::Result<Vec<TcpListener>> {
    // Each stream takes a socket and a file, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let mut listeners = Vec::new();
    for address in addresses {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        if settings.api_keys.is_empty() && !listener.local_addr()?.ip().is_loopback() {
            tracing::warn!("anyone who reaches {address} is served; --api-key restricts that");
        }
        listeners.push(listener);
    }
    Ok(listeners)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_host_or_a_leading_colon_leaves_loopback() {
        for (typed, bound) in [(" 80 ", "127.0.0.1:80"), (":80", "0.0.0.0:80"), ("[::1]:80", "[::1]:80")] {
            assert_eq!(super::address(typed).unwrap(), bound);
        }
        for typed in ["", "localhost", ":80*", ":65536"] {
            assert!(super::address(typed).is_err(), "{typed}");
        }
    }
}
