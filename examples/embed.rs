//! Embeds the engine in a tokio program: `cargo run --example embed`.

#![allow(clippy::disallowed_macros, clippy::disallowed_methods, reason = "this is the program, not the engine")]

use std::sync::Arc;

use permitsim_engine::network::{CallSpec, NetworkRequest, Protocol};
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer, real::System};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::{Event, Session, SessionConfig, TurnConfig};

/// Stands in for your user interface.
struct AlwaysAllow;

impl Reviewer for AlwaysAllow {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        println!("prompt: {review}");
        let always = review.offered().into_iter().find(|answer| matches!(answer, Answer::SaveHost(..)));
        Box::pin(async { always.unwrap_or(Answer::Once) })
    }
}

#[tokio::main(flavor = "multi_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let home = tempfile::tempdir()?;
    let mut config = SessionConfig::new(home.path());
    config.network.local_binding = true; // No name lookup, so this runs offline.
    let mut ports = Ports::new(Arc::new(System::current()), Arc::new(AlwaysAllow));
    ports.events = Arc::new(|event| {
        if let Event::Notice(text) | Event::Warning(text) = event {
            println!("{text}")
        }
    });

    let session = Session::start(config, ports).await?;
    session.begin_turn(TurnConfig::default());
    let call = session.register_call(CallSpec::default())?;
    let mut request = NetworkRequest::new(Protocol::Https, "api.example.com", 443);
    request.call = Some(call.id());
    // Three connections at once get one prompt between them.
    for connection in [(); 3].map(|()| tokio::spawn(session.admit(request.clone()))) {
        println!("{:?}", connection.await?);
    }
    call.finish()?;
    print!("{}", std::fs::read_to_string(home.path().join("rules/default.rules"))?);
    Ok(())
}
