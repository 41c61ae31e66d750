//! The checks of `Host` and `Origin`, which keep a web page from using a browser against the server.

use std::net::IpAddr;

use http::uri::Authority;
use toolcell_core::config::server::{ServerConfig, address_of, is_loopback};
use toolcell_core::text::clip;

use super::{ApiError, ApiResult};

/// Refuses a name that the operator has not given, since its owner could have pointed it here.
/// The port is not compared: tunnels and containers change it, and it proves nothing.
pub fn check_host(config: &ServerConfig, listening: IpAddr, host: &str) -> ApiResult<Authority> {
    let is_ours = |name: &str| {
        let listed = config.hosts.iter().map(|host| &host.0).chain(config.url.iter().map(|url| &url.host));
        is_loopback(name)
            || address_of(name).is_some() && !listening.is_loopback()
            || listed.into_iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    host.parse().ok().filter(|authority: &Authority| !host.contains('@') && is_ours(authority.host())).ok_or_else(
        || {
            let message = format!("this server does not answer to the host `{}`", clip(host, 200));
            ApiError::forbidden(message, "an operator can name it in `url` or `hosts` under [server]")
        },
    )
}

/// Whether the page is another site's that the config lets in. The server's own pages pass too.
pub fn check_origin(config: &ServerConfig, host: &Authority, origin: &str) -> ApiResult<bool> {
    if config.origins.iter().any(|site| site.origin == origin) {
        return Ok(true);
    }
    let page = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
    let is_own = page.and_then(|page| page.parse::<Authority>().ok()).is_some_and(|page| {
        page == *host || page.port() == host.port() && is_loopback(page.host()) && is_loopback(host.host())
    });
    if is_own || config.url.as_ref().is_some_and(|site| site.origin == origin) {
        return Ok(false);
    }
    let message = format!("pages of `{}` may not call this server", clip(origin, 200));
    Err(ApiError::forbidden(message, "an operator can name the site in `origins` under [server]"))
}

#[cfg(test)]
mod tests {
    use toolcell_core::config::Config;

    use super::*;

    fn config() -> ServerConfig {
        let text = "[server]\nurl = 'https://Tools.example/'\nhosts = ['Inner']\norigins = ['https://app.example:443']";
        Config::parse(text, "t").unwrap().server
    }

    #[test]
    fn a_host_is_loopback_or_named_or_an_address_of_an_open_server() {
        let passes = |listening: &str, host| check_host(&config(), listening.parse().unwrap(), host).is_ok();
        for host in ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8", "tools.example", "inner:1"] {
            assert!(passes("127.0.0.1", host), "{host}");
        }
        for host in ["", "evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "a@localhost", "x.inner"] {
            assert!(!passes("127.0.0.1", host) && !passes("0.0.0.0", host), "{host}");
        }
        assert!(passes("0.0.0.0", "192.0.2.7:80") && !passes("127.0.0.1", "192.0.2.7:80"));
    }

    #[test]
    fn an_origin_is_the_servers_own_or_named() {
        let check = |origin| check_origin(&config(), &"127.0.0.1:80".parse().unwrap(), origin).ok();
        for own in ["http://127.0.0.1:80", "http://localhost:80", "https://tools.example"] {
            assert_eq!(check(own), Some(false), "{own}");
        }
        assert_eq!(check("https://app.example"), Some(true));
        for other in ["null", "", "http://localhost:81", "http://app.example", "http://tools.example", "file://"] {
            assert_eq!(check(other), None, "{other}");
        }
    }
}
