//! Whether a client has closed its connection.
//!
//! Over HTTP/1.1, actix-web by default goes on serving a client that has closed its side, and tells
//! no middleware. It does poll the request when that happens. So a request that is polled while it
//! waits asks the kernel, which only Linux can answer without the socket in hand.

use std::net::SocketAddr;

use actix_web::dev::ServiceRequest;
use actix_web::http::Version;

pub(super) fn has_hung_up(request: &ServiceRequest) -> bool {
    let listener = request.app_config().local_addr();
    request.version() < Version::HTTP_2
        && request.peer_addr().is_some_and(|peer| is_closed_by(peer, listener).unwrap_or(false))
}

#[cfg(not(target_os = "linux"))]
fn is_closed_by(_: SocketAddr, _: SocketAddr) -> std::io::Result<bool> {
    Ok(false)
}

/// One look-up in the kernel's table of connections: see sock_diag(7).
#[cfg(target_os = "linux")]
fn is_closed_by(peer: SocketAddr, listener: SocketAddr) -> std::io::Result<bool> {
    use std::net::UdpSocket;

    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
    use netlink_packet_sock_diag::{
        AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_CLOSE_WAIT,
    };
    use netlink_sys::Socket;
    use netlink_sys::protocols::NETLINK_SOCK_DIAG;

    let mut own = listener.ip();
    if own.is_unspecified() {
        // This sends nothing. It only finds the address that leads to the peer.
        let socket = UdpSocket::bind((own, 0))?;
        socket.connect(peer)?;
        own = socket.local_addr()?.ip();
    }
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family: if peer.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: own,
            source_port: listener.port(),
            destination_address: peer.ip(),
            destination_port: peer.port(),
            interface_id: 0,
            // Any socket's.
            cookie: [u8::MAX; 8],
        },
    }));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    // The kernel answers within the call that asks.
    let socket = Socket::new(NETLINK_SOCK_DIAG)?;
    socket.set_non_blocking(true)?;
    socket.send(&bytes, 0)?;
    let (bytes, _) = socket.recv_from_full()?;
    let answer = NetlinkMessage::deserialize(&bytes).map_err(std::io::Error::other)?;
    Ok(matches!(answer.payload, NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(it))
        if it.header.state == TCP_CLOSE_WAIT))
}
