//! A consumer whose broker has 200,000 messages of 1 KiB waiting.

use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use workload::{pipeline_config, static_workload};

use crate::memory;

const MESSAGES: usize = 200_000;

#[pipeline_config(max_concurrent = 100)]
struct Orders;

#[static_workload(pipeline = Orders)]
async fn acknowledge(seen: &mut [bool], number: usize) {
    seen[number] = true;
}

async fn publish(broker: TcpListener) -> io::Result<()> {
    let mut consumer = BufWriter::new(broker.accept().await?.0);
    for number in 0..MESSAGES {
        consumer.write_all(format!("{number:01023}\n").as_bytes()).await?;
    }
    consumer.shutdown().await
}

pub async fn consume() -> Result<(), Box<dyn Error>> {
    let broker = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let lines = BufReader::new(TcpStream::connect(broker.local_addr()?).await?).lines();
    tokio::spawn(publish(broker));
    let messages = stream::unfold(lines, async |mut it| Some((it.next_line().await.ok()??, it)));
    let handle = async |message: String| {
        sleep(Duration::from_millis(1)).await;
        message.parse::<usize>()
    };
    let mut seen = vec![false; MESSAGES];
    let (result, heap) = memory::measure(async {
        let mut results = pin!(workload::manager().pipeline::<Orders>().process(messages, handle));
        while let Some(number) = results.next().await {
            acknowledge(&mut seen, number??).await?;
        }
        Ok::<_, Box<dyn Error>>(())
    })
    .await;
    result?;
    println!("{MESSAGES} messages through `process`, whose loop calls the same pipeline");
    let acknowledged = seen.iter().filter(|it| **it).count();
    println!("  {acknowledged} were acknowledged, and the heap grew by {heap:.1} MiB at most");
    Ok(())
}
