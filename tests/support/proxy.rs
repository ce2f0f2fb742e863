//! A loopback proxy in front of a plain HTTP/1 server, which delays or breaks the requests that a test picks.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// What happens to one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// It is passed on after a delay.
    Latency(Duration),
    /// It is never passed on or answered.
    Hang,
    /// The connection is reset before the server sees it.
    Reset,
    /// The proxy answers with this status.
    Status(u16),
    /// The server handles it, but the connection closes after this many bytes of the reply, headers included.
    CutReply(usize),
    /// Like `CutReply`, but the connection stays open and silent.
    StallReply(usize),
}

impl Fault {
    pub const EACH_KIND: [Self; 5] =
        [Self::Hang, Self::Reset, Self::Status(503), Self::CutReply(400), Self::StallReply(400)];

    /// For requests that meet it. It is short only where it must run out, since a busy machine is slow too.
    pub fn timeout(self) -> &'static str {
        if matches!(self, Self::Hang | Self::StallReply(_)) { "4s" } else { "1m" }
    }

    /// The options of an object store's URL.
    pub fn gives_up_soon(self) -> String {
        format!("timeout={}&retry_for=1s", self.timeout())
    }

    /// What our error must say when every request ends this way.
    pub fn cause(self) -> String {
        match self {
            Self::Hang | Self::StallReply(_) => "timed out".into(),
            Self::Reset => "error sending request".into(),
            Self::Status(status) => status.to_string(),
            Self::CutReply(0) => "connection closed".into(),
            Self::CutReply(_) => "body".into(),
            Self::None | Self::Latency(_) => panic!("{self:?} fails no request"),
        }
    }
}

type Rule = Box<dyn FnMut(usize, &str) -> Fault + Send>;

/// Stops accepting when dropped.
pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    upstream: u16,
    rule: Mutex<Rule>,
    requests: AtomicUsize,
    faults: AtomicUsize,
    stopped: AtomicBool,
}

impl Proxy {
    /// In front of `upstream` on loopback. It passes everything on until it has a rule.
    pub fn start(upstream: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let rule: Mutex<Rule> = Mutex::new(Box::new(|_, _| Fault::None));
        let shared = Arc::new(Shared { upstream, rule, requests: 0.into(), faults: 0.into(), stopped: false.into() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst)) {
                let shared = shared.clone();
                thread::spawn(move || shared.relay(client));
            }
        });
        proxy
    }

    /// In front of the server at `url`.
    pub fn before(url: &str) -> Self {
        Self::start(url::Url::parse(url).unwrap().port().unwrap())
    }

    /// `rule` gets each request's number, counted from 0 from now on, and its first line, as in `PUT /a/b HTTP/1.1`.
    pub fn misbehave(&self, rule: impl FnMut(usize, &str) -> Fault + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
        self.shared.requests.store(0, Ordering::SeqCst);
        self.shared.faults.store(0, Ordering::SeqCst);
    }

    pub fn always(&self, fault: Fault) {
        self.misbehave(move |_, _| fault);
    }

    /// The requests since the rule was set.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::SeqCst)
    }

    /// How many of them the rule gave a fault.
    pub fn faults(&self) -> usize {
        self.shared.faults.load(Ordering::SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn relay(&self, client: TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", self.upstream))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let reply_fault = Arc::new(Mutex::new(Fault::None));
        let ends = (server.try_clone()?, client.try_clone()?, reply_fault.clone());
        thread::spawn(move || relay_replies(&ends.0, &ends.1, &ends.2));
        let outcome = self.relay_requests(&client, &server, &reply_fault);
        _ = server.shutdown(Shutdown::Both);
        outcome
    }

    fn relay_requests(&self, mut client: &TcpStream, mut server: &TcpStream, reply: &Mutex<Fault>) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = client.peek(&mut buffer)?;
            if length == 0 {
                return Ok(());
            }
            if let Some(line) = request_line(&buffer[..length]) {
                let fault = self.rule.lock().unwrap()(self.requests.fetch_add(1, Ordering::SeqCst), line);
                self.faults.fetch_add(usize::from(fault != Fault::None), Ordering::SeqCst);
                *reply.lock().unwrap() = fault;
                match fault {
                    Fault::None | Fault::CutReply(_) | Fault::StallReply(_) => {}
                    Fault::Latency(delay) => thread::sleep(delay),
                    // Closing a socket with unread data resets it.
                    Fault::Reset => return Ok(()),
                    Fault::Hang => return io::copy(&mut client, &mut io::sink()).map(drop),
                    Fault::Status(status) => {
                        let reply =
                            format!("HTTP/1.1 {status} Fault\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
                        client.write_all(reply.as_bytes())?;
                        return io::copy(&mut client, &mut io::sink()).map(drop);
                    }
                }
            }
            client.read_exact(&mut buffer[..length])?;
            server.write_all(&buffer[..length])?;
        }
    }
}

fn relay_replies(mut server: &TcpStream, mut client: &TcpStream, fault: &Mutex<Fault>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = server.read(&mut buffer).unwrap_or(0);
        let mut fault = fault.lock().unwrap();
        let passed = match &mut *fault {
            Fault::Reset => return Ok(()),
            Fault::CutReply(left) | Fault::StallReply(left) => {
                let passed = length.min(*left);
                *left -= passed;
                passed
            }
            _ => length,
        };
        let closes = length == 0 || passed < length && matches!(*fault, Fault::CutReply(_));
        drop(fault);
        client.write_all(&buffer[..passed])?;
        if closes {
            return client.shutdown(Shutdown::Both);
        }
    }
}

/// Clients wait for a reply before they send again, so a request starts a read. An HTTP/2 connection counts as one.
fn request_line(bytes: &[u8]) -> Option<&str> {
    let line = std::str::from_utf8(bytes.split(|byte| *byte == b'\r').next()?).ok()?;
    (line.ends_with(" HTTP/1.1") || line == "PRI * HTTP/2.0").then_some(line)
}
