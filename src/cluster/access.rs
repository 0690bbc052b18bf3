//! How to reach a server and be let in, from options and from the environment.

use super::error::{ClusterError, Result, cannot};
use async_nats::ConnectOptions;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Where a server is, and how to be let in. It holds no secret, only the names of files.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "NATS")]
pub struct ServerAccess {
    /// The server, as nats://HOST:PORT or tls://HOST:PORT
    #[arg(long = "nats", id = "nats", value_name = "URL")]
    pub url: Option<String>,
    /// A file with the token [or the token in $TEARLINE_NATS_TOKEN]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_token_file: Option<PathBuf>,
    /// The user [or $TEARLINE_NATS_USER]
    #[arg(long, value_name = "NAME", requires = "nats")]
    nats_user: Option<String>,
    /// A file with the user's password [or the password in $TEARLINE_NATS_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_password_file: Option<PathBuf>,
    /// A .creds file [or $TEARLINE_NATS_CREDS]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_creds: Option<PathBuf>,
    /// A file with an nkey seed [or $TEARLINE_NATS_NKEY]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_nkey: Option<PathBuf>,
    /// Require TLS, and trust this authority [or $TEARLINE_NATS_CA]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_ca: Option<PathBuf>,
    /// A client certificate [or $TEARLINE_NATS_CERT]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_cert: Option<PathBuf>,
    /// Its private key [or $TEARLINE_NATS_KEY]
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_key: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("TEARLINE_NATS_{name}")).ok().filter(|value| !value.is_empty())
}

fn secret(file: &Path) -> Result<String> {
    let bytes = fs::read(file).map_err(cannot(&format!("read {}", file.display())))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\r', '\n']).into())
}

impl ServerAccess {
    pub(super) fn options(&self) -> Result<ConnectOptions> {
        let path = |given: &Option<PathBuf>, name| given.clone().or_else(|| variable(name).map(Into::into));
        let value =
            |file: &Option<PathBuf>, name| file.as_deref().map_or(Ok(variable(name)), |it| secret(it).map(Some));
        let mut options = ConnectOptions::new().name("tearline").max_reconnects(None);
        if let Some(token) = value(&self.nats_token_file, "TOKEN")? {
            options = options.token(token);
        }
        match (self.nats_user.clone().or_else(|| variable("USER")), value(&self.nats_password_file, "PASSWORD")?) {
            (Some(user), Some(password)) => options = options.user_and_password(user, password),
            (None, None) => {}
            _ => return Err(ClusterError("a NATS user and a password go together".into())),
        }
        if let Some(file) = path(&self.nats_creds, "CREDS") {
            options = options.credentials(&secret(&file)?).map_err(cannot(&format!("use {}", file.display())))?;
        }
        if let Some(file) = path(&self.nats_nkey, "NKEY") {
            options = options.nkey(secret(&file)?.trim().into());
        }
        if let Some(file) = path(&self.nats_ca, "CA") {
            secret(&file)?;
            options = options.add_root_certificates(file).require_tls(true);
        }
        match (path(&self.nats_cert, "CERT"), path(&self.nats_key, "KEY")) {
            (Some(certificate), Some(key)) => {
                secret(&certificate).and(secret(&key))?;
                Ok(options.add_client_certificate(certificate, key).require_tls(true))
            }
            (None, None) => Ok(options),
            _ => Err(ClusterError("--nats-cert and --nats-key go together".into())),
        }
    }
}
