//! The load and the application. They share the cores with what is measured, so they speak just
//! enough HTTP, and as cheaply as they can.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::provider::Provider;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// Which events to send, and how.
#[derive(Clone)]
pub struct Load {
    pub address: String,
    pub source: &'static str,
    /// Event n is version `1 + n / entities` of entity `n % entities`.
    pub numbers: std::ops::Range<u64>,
    pub entities: u64,
    pub connections: usize,
    /// Events a second, whatever the answers do; or else each connection sends when it has its
    /// answer.
    pub rate: Option<f64>,
}

#[derive(Default)]
pub struct Sent {
    pub times: Vec<Duration>,
    pub not_2xx: usize,
}

impl Load {
    pub fn send(self) -> Sent {
        let (next, began) = (Arc::new(AtomicU64::new(self.numbers.start)), Instant::now());
        let all = RUNTIME.block_on(async {
            JoinSet::from_iter(
                (0..self.connections).map(|_| self.clone().connection(next.clone(), began)),
            )
            .join_all()
            .await
        });
        Sent {
            not_2xx: all.iter().map(|sent| sent.not_2xx).sum(),
            times: all.into_iter().flat_map(|sent| sent.times).collect(),
        }
    }

    async fn connection(self, next: Arc<AtomicU64>, began: Instant) -> Sent {
        let mut stream = TcpStream::connect(&self.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (mut sent, mut answer) = (Sent::default(), Vec::new());
        let provider = Provider::new(self.source, self.entities);
        while let Some(number) =
            Some(next.fetch_add(1, Relaxed)).filter(|number| *number < self.numbers.end)
        {
            // Times count from when an event was due, so that a stall shows in all that it delayed.
            let due = self.rate.map(|rate| {
                began + Duration::from_secs_f64((number - self.numbers.start) as f64 / rate)
            });
            if let Some(due) = due {
                tokio::time::sleep_until(due.into()).await;
            }
            let due = due.unwrap_or_else(Instant::now);
            let request = provider.request(number, due.saturating_duration_since(*START));
            stream.write_all(request.as_bytes()).await.unwrap();
            assert!(
                read_message(&mut stream, &mut answer).await,
                "the gateway closed a connection"
            );
            sent.times.push(due.elapsed());
            sent.not_2xx += usize::from(!answer.starts_with(b"HTTP/1.1 2"));
        }
        sent
    }
}

/// An application that accepts every effect, and notes how long after its event was due it came.
#[derive(Clone)]
pub struct Application {
    pub url: String,
    delays: Arc<Mutex<Vec<Duration>>>,
}

impl Application {
    pub fn start() -> Self {
        LazyLock::force(&START);
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let application = Self {
            url: format!("http://{}/", listener.local_addr().unwrap()),
            delays: Arc::default(),
        };
        let serving = application.clone();
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(stream));
            }
        });
        application
    }

    pub fn received(&self) -> u64 {
        self.delays.lock().unwrap().len() as u64
    }

    /// Those since the last call.
    pub fn take_delays(&self) -> Vec<Duration> {
        std::mem::take(&mut self.delays.lock().unwrap())
    }

    async fn serve(self, mut stream: TcpStream) {
        stream.set_nodelay(true).unwrap();
        let mut effect = Vec::new();
        while read_message(&mut stream, &mut effect).await {
            let due = Duration::from_micros(number_after(&effect, b"\"due\":").unwrap());
            self.delays.lock().unwrap().push(START.elapsed().saturating_sub(due));
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await;
        }
    }
}

/// False if the connection ended first.
async fn read_message(stream: &mut TcpStream, message: &mut Vec<u8>) -> bool {
    message.clear();
    message.reserve(8 << 10);
    while stream.read_buf(message).await.is_ok_and(|read| read > 0) {
        let Some(head) = memmem::find(message, b"\r\n\r\n") else { continue };
        if message.len()
            >= head + 4 + number_after(&message[..head], b"content-length: ").unwrap_or(0) as usize
        {
            return true;
        }
    }
    false
}

fn number_after(text: &[u8], label: &[u8]) -> Option<u64> {
    let digits = text[memmem::find(text, label)? + label.len()..]
        .iter()
        .take_while(|byte| byte.is_ascii_digit());
    Some(digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
}
