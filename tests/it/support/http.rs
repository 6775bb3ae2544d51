//! A blocking HTTP client.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::Client;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::block_on;

#[derive(Debug, Default)]
pub struct Answer {
    /// 0 if there was no answer.
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|_| panic!("not JSON: {} {}", self.status, self.text()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub fn request(
    method: &str,
    url: &str,
    headers: &[(String, String)],
    body: impl Into<Vec<u8>>,
) -> Answer {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        client
            .timeout(Duration::from_secs(60))
            .pool_idle_timeout(Duration::from_secs(2))
            .build()
            .unwrap()
    });
    let answered = block_on(async {
        let request = CLIENT.request(method.parse().unwrap(), url).body(body.into());
        let response = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .send()
            .await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        response.bytes().await.map(|body| Answer { status, headers, body: body.into() })
    });
    answered
        .unwrap_or_else(|error| Answer { body: format!("{error:?}").into(), ..Answer::default() })
}
