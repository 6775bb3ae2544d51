//! A TCP proxy on loopback that can break the connections through it.

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{block_on, runtime};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Pass,
    Hang,
    Cut,
}

pub struct Proxy {
    /// The server's URL, through the proxy.
    pub url: String,
    mode: watch::Sender<Mode>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let (mode, modes) = watch::channel(Mode::Pass);
        let accepting = runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server.clone(), modes.clone()));
            }
        });
        Self { url: url.into(), mode, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// `HOST:PORT`
    pub fn place(&self) -> String {
        format!("127.0.0.1:{}", Url::parse(&self.url).unwrap().port().unwrap())
    }

    /// Connections stay open and carry nothing, ever again. So do new ones, until
    /// [`mend`](Self::mend).
    pub fn hang(&self) {
        self.mode.send_replace(Mode::Hang);
    }

    /// Connections are closed, and so are new ones, until [`mend`](Self::mend).
    pub fn cut(&self) {
        self.mode.send_replace(Mode::Cut);
    }

    pub fn mend(&self) {
        self.mode.send_replace(Mode::Pass);
    }
}

async fn carry(mut client: TcpStream, server: String, mut modes: watch::Receiver<Mode>) {
    let Ok(mut server) = TcpStream::connect(server).await else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    tokio::select! {
        biased;
        _ = modes.wait_for(|mode| *mode != Mode::Pass) => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    let _ = modes.wait_for(|mode| *mode == Mode::Cut).await;
}
