//! Stands between replicas and their store, to delay what they send or to turn it elsewhere.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy)]
pub struct Route {
    pub to: u16,
    pub delay: Duration,
}

pub struct Proxy {
    pub port: u16,
    /// A change ends the connections that there are.
    pub route: watch::Sender<Route>,
}

impl Proxy {
    pub async fn start(to: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (port, (route, routes)) =
            (listener.local_addr()?.port(), watch::channel(Route { to, delay: Duration::ZERO }));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut routes = routes.clone();
                let route = *routes.borrow_and_update();
                tokio::spawn(async move {
                    tokio::select! { _ = routes.changed() => {}, _ = pass_on(client, route) => {} }
                });
            }
        });
        Ok(Self { port, route })
    }
}

async fn pass_on(mut client: TcpStream, Route { to, delay }: Route) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, to)).await?;
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let delayed = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! { sent = delayed => sent, copied = tokio::io::copy(&mut replies, &mut to_client) => copied.map(drop) }
}
