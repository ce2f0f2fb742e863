//! From the text of a location to a client, reading URLs as firecore does.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::prefix::PrefixStore;
use object_store::{Attribute, Attributes, BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use reqwest::header::{HeaderMap, HeaderName};
use url::{Position, Url};

use super::transport::Connector;
use super::{Root, StorageError, StorageOptions, local};

type Parsed<T> = Result<T, Box<dyn Error>>;

pub(super) fn parse(location: &str, options: StorageOptions) -> Result<Root, StorageError> {
    let Some((scheme, rest)) = location.trim().split_once("://") else { return path(location) };
    // Until it is parsed, any part of it may be a secret.
    let malformed =
        |cause: &dyn ToString| StorageError { location: format!("{scheme}://…"), cause: cause.to_string() };
    let url = Url::parse(location.trim()).map_err(|error| malformed(&error))?;
    if url.scheme() == "file" {
        // People write file://./data for a relative path.
        return local::root(&url.to_file_path().unwrap_or_else(|()| rest.into()));
    }
    if !url.has_host() {
        return Err(malformed(&"the URL names no bucket or host"));
    }
    if url.path().contains('@') && url.port().is_some()
        || !url.username().is_empty() && !url.scheme().starts_with("http")
    {
        return Err(malformed(&"credentials do not go before the host; use the URL's options or the environment"));
    }
    let place = url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/');
    let name = format!("{}://{place}", url.scheme());
    let mut remote = Remote {
        url,
        options,
        bucket_url: None,
        query: BTreeMap::new(),
        attributes: Attributes::new(),
        secrets: Vec::new(),
    };
    match remote.connect() {
        Ok(objects) => {
            remote.secrets.retain(|secret| !secret.is_empty());
            let Remote { bucket_url, attributes, secrets, .. } = remote;
            Ok(Root { objects, name, bucket_url, folder: None, attributes, secrets })
        }
        Err(error) => Err(StorageError { location: name, cause: error.to_string() }),
    }
}

/// A URL that lacks a slash would otherwise become a folder on disk, with any key in its name.
fn path(location: &str) -> Result<Root, StorageError> {
    match location.trim().to_lowercase().split_once(':') {
        Some((scheme @ ("file" | "s3" | "gs" | "az" | "http" | "https"), _)) => {
            Err(StorageError { location: format!("{scheme}:…"), cause: format!("a URL starts with {scheme}://") })
        }
        _ => local::root(Path::new(location)),
    }
}

struct Remote {
    url: Url,
    options: StorageOptions,
    bucket_url: Option<String>,
    /// The URL's options that nothing has taken yet.
    query: BTreeMap<String, String>,
    attributes: Attributes,
    secrets: Vec<String>,
}

impl Remote {
    fn connect(&mut self) -> Parsed<Arc<dyn ObjectStore>> {
        let cloud = match self.url.scheme() {
            "s3" => Self::s3,
            "gs" => Self::google,
            "az" => Self::azure,
            "http" | "https" => return self.http(),
            _ => return Err("expected a path, or a file://, s3://, gs://, az://, http:// or https:// URL".into()),
        };
        self.query = self.url.query_pairs().into_owned().collect();
        if let Some(anonymous) = self.take("anonymous") {
            self.options.anonymous = anonymous.to_lowercase().parse().map_err(|_| "anonymous must be true or false")?;
        }
        self.options.timeout = self.take_duration("timeout")?.unwrap_or(self.options.timeout);
        self.options.retry_for = self.take_duration("retry_for")?.unwrap_or(self.options.retry_for);
        let objects = cloud(self)?;
        match self.query.keys().next() {
            Some(unknown) => Err(format!("the URL has the unknown option {unknown:?}").into()),
            None => Ok(objects),
        }
    }

    fn s3(&mut self) -> Parsed<Arc<dyn ObjectStore>> {
        let mut builder = AmazonS3Builder::from_env()
            .with_client_options(self.cloud_client("AWS_"))
            .with_retry(self.retry())
            .with_http_connector(Connector);
        let (region, insecure) = (self.take("region"), self.take("insecure"));
        // firecore demands a region, so a URL without one is an ordinary one, whose bucket may have dots.
        let dot_means_host = self.take("infer_aws_endpoint").is_none() && (region.is_some() || insecure.is_some());
        if let Some(region) = region {
            builder = builder.with_region(region);
        }
        match (self.take("access_key_id"), self.take("secret_access_key")) {
            (Some(key_id), Some(secret_key)) => {
                self.secrets.push(secret_key.clone());
                // Set whole, or a session token from the environment would go with them.
                let credential = object_store::aws::AwsCredential { key_id, secret_key, token: None };
                builder = builder.with_credentials(Arc::new(object_store::StaticCredentialProvider::new(credential)));
            }
            (None, None) => self.secrets.extend(builder.get_config_value(&AmazonS3ConfigKey::Token)),
            _ => return Err("access_key_id and secret_access_key go together".into()),
        }
        if let Some(class) = [self.take("storage_class"), self.take("storageClass")].into_iter().flatten().next() {
            self.attributes.insert(Attribute::StorageClass, class.into());
        }
        if self.options.anonymous {
            builder = builder.with_skip_signature(true);
        }

        let (mut bucket, mut prefix) = (self.url.host_str().unwrap_or_default(), self.url.path());
        if self.url.port().is_some() || dot_means_host && bucket.contains('.') {
            let endpoint = format!("{}://{}", if insecure.is_some() { "http" } else { "https" }, self.url.authority());
            builder =
                builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint).with_virtual_hosted_style_request(false);
            let path = prefix.trim_start_matches('/');
            self.bucket_url = Some(format!("s3://{}", path.trim_end_matches('/')));
            (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
            if bucket.is_empty() {
                return Err(
                    "the URL names a server but no bucket; if that is a bucket, add infer_aws_endpoint=true".into()
                );
            }
        }
        under(builder.with_bucket_name(bucket).build()?, prefix)
    }

    fn google(&mut self) -> Parsed<Arc<dyn ObjectStore>> {
        let mut client = self.cloud_client("GOOGLE_");
        if let Some(payer) = self.take("project") {
            let header = (HeaderName::from_static("x-goog-user-project"), payer.parse()?);
            client = client.with_default_headers(HeaderMap::from_iter([header]));
        }
        // firecore's choice of transport, which changes nothing that is stored.
        self.take("client_protocol");
        let mut builder = GoogleCloudStorageBuilder::from_env()
            .with_client_options(client)
            .with_retry(self.retry())
            .with_http_connector(Connector);
        if self.options.anonymous {
            builder = builder.with_skip_signature(true);
        }
        under(builder.with_bucket_name(self.host()).build()?, self.url.path())
    }

    fn azure(&mut self) -> Parsed<Arc<dyn ObjectStore>> {
        let mut builder = MicrosoftAzureBuilder::from_env()
            .with_client_options(self.cloud_client("AZURE_"))
            .with_retry(self.retry())
            .with_http_connector(Connector);
        builder = match self.host().to_owned().split_once('.') {
            Some((account, container)) => {
                self.bucket_url = Some(format!("az://{container}{}", self.url.path().trim_end_matches('/')));
                builder.with_account(account).with_container_name(container)
            }
            None => builder.with_container_name(self.host()),
        };
        if let Some(key) = std::env::var("AZURE_STORAGE_KEY").ok().filter(|key| !key.is_empty()) {
            builder = builder.with_access_key(key);
        }
        if self.options.anonymous {
            builder = builder.with_skip_signature(true);
        }
        under(builder.build()?, self.url.path())
    }

    fn http(&mut self) -> Parsed<Arc<dyn ObjectStore>> {
        let mut url = self.url.clone();
        self.secrets.extend(url.query().map(str::to_owned));
        if let Some((credentials, _)) = url.authority().rsplit_once('@') {
            self.secrets.push(format!("{credentials}@"));
        }
        url.set_path(self.url.path().trim_end_matches('/'));
        let builder = HttpBuilder::new().with_url(url).with_client_options(self.client());
        Ok(Arc::new(builder.with_retry(self.retry()).with_http_connector(Connector).build()?))
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// To firecore, an empty option is an absent one.
    fn take(&mut self, option: &str) -> Option<String> {
        self.query.remove(option).filter(|value| !value.is_empty())
    }

    fn take_duration(&mut self, option: &str) -> Parsed<Option<Duration>> {
        let parse = |text: String| text.parse::<jiff::SignedDuration>().and_then(Duration::try_from);
        Ok(self.take(option).map(parse).transpose().map_err(|_| format!("{option} must be a duration, such as 30s"))?)
    }

    /// Silence is limited, and not the whole request, because a large file or a slow reader takes any time.
    /// Plain HTTP is used only where a URL or an endpoint variable asks for it.
    fn client(&self) -> ClientOptions {
        ClientOptions::new().with_timeout_disabled().with_read_timeout(self.options.timeout).with_allow_http(true)
    }

    /// Adds the client settings among a cloud's variables, such as `AWS_PROXY_URL`.
    fn cloud_client(&self, variable_prefix: &str) -> ClientOptions {
        let settings = std::env::vars_os().filter_map(|(name, value)| {
            let key = name.to_str()?.strip_prefix(variable_prefix)?.to_lowercase().parse().ok()?;
            Some((key, value.into_string().ok()?))
        });
        settings.fold(self.client(), |client, (key, value)| client.with_config(key, value))
    }

    fn retry(&self) -> RetryConfig {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
        RetryConfig { backoff, max_retries: 1000, retry_timeout: self.options.retry_for }
    }
}

fn under(bucket: impl ObjectStore, url_path: &str) -> Parsed<Arc<dyn ObjectStore>> {
    Ok(Arc::new(PrefixStore::new(bucket, object_store::path::Path::from_url_path(url_path)?)))
}
