//! The real proxy is recorded while its clients, reviewer and disk act at random. The recording must replay.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use permitsim_engine::network::Host;
use permitsim_engine::ports::{BoxFuture, IoFuture, Listener, Net, Ports, Reviewer, Spawn, Stream};
use permitsim_engine::proxy::{Credentials, Proxy, ProxyConfig};
use permitsim_engine::review::{Answer, Review, Subject};
use permitsim_engine::rules::{Action, LiteralEvaluator};
use permitsim_engine::semantics::Semantics;
use permitsim_engine::{Session, SessionConfig, TurnConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, oneshot};

use crate::helpers::Lock;
use crate::record::Recorder;
use crate::replay::Replay;
use crate::scenario::{Errno, Fault, Op, Scenario, Script, Step};
use crate::simulator::world::{Chooser, Executor, Machine, PortCall, Runnable, Seeded, World, disk};
use permitsim_checker::history::SessionNo;

const HOSTS: [&str; 3] = ["a.example", "b.example", "c.example"];
/// The second byte of a SOCKS5 reply, behind those of the greeting and the login.
const REPLY_AT: usize = 5;
const CONNECTION_REFUSED: u8 = 5;

/// The ports that the simulated machine lacks or does another way. No host answers, which shows that it was tried.
struct FakePorts {
    machine: Machine,
    incoming: Lock<Option<mpsc::UnboundedReceiver<DuplexStream>>>,
    spawned: Lock<Vec<BoxFuture<'static, ()>>>,
    asked: Lock<Vec<(Host, oneshot::Sender<Answer>)>>,
}

struct FakeListener(SocketAddr, mpsc::UnboundedReceiver<DuplexStream>);

impl Listener for FakeListener {
    fn address(&self) -> SocketAddr {
        self.0
    }

    fn accept(&mut self) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async { Ok(Box::new(self.1.recv().await.unwrap()) as _) })
    }
}

impl Net for FakePorts {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        self.machine.lookup(name)
    }

    fn listen(&self, address: SocketAddr) -> IoFuture<'_, Box<dyn Listener>> {
        Box::pin(async move { Ok(Box::new(FakeListener(address, self.incoming.lock().take().unwrap())) as _) })
    }

    fn connect(&self, _: SocketAddr) -> IoFuture<'_, Box<dyn Stream>> {
        Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) })
    }
}

impl Spawn for FakePorts {
    fn spawn(&self, _: &'static str, task: BoxFuture<'static, ()>) {
        self.spawned.lock().push(task);
    }
}

impl Reviewer for FakePorts {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        let Subject::Host(key) = review.subject() else { unreachable!() };
        let (sender, answer) = oneshot::channel();
        self.asked.lock().push((key.host.clone(), sender));
        Box::pin(async { answer.await.unwrap() })
    }
}

/// Fails one in so many calls of a commit or a lookup.
struct RandomFaults(Seeded, usize);

impl Chooser for RandomFaults {
    fn next(&mut self, _: &[Runnable]) -> usize {
        unreachable!()
    }

    fn fault(&mut self, call: &PortCall<'_>) -> Option<Fault> {
        let error = Some(*self.0.pick(Errno::FAILURES));
        let after = (call.op == Op::Write).then(|| self.0.below(40));
        let takes_effect = call.op.can_fail_afterwards() && self.0.one_in(2);
        self.0.one_in(self.1).then(|| Fault { error, after, takes_effect, ..Fault::of(call.op) })
    }

    fn survives(&mut self, _: &disk::Unsynced) -> bool {
        unreachable!()
    }
}

struct Rig {
    random: Seeded,
    fakes: Arc<FakePorts>,
    tasks: Executor<BoxFuture<'static, ()>>,
    incoming: mpsc::UnboundedSender<DuplexStream>,
    clients: Vec<DuplexStream>,
    lock: Option<disk::Handle>,
}

impl Rig {
    /// As a runtime with one thread would. Says whether there was a task to move.
    fn move_a_task(&mut self) -> bool {
        let spawned = std::mem::take(&mut *self.fakes.spawned.lock());
        spawned.into_iter().for_each(|task| _ = self.tasks.spawn(task));
        self.tasks.first_ready().map(|task| self.tasks.poll(task)).is_some()
    }

    fn connect(&mut self, credentials: &Credentials) {
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let login = [&[5, 1, 2, 1][..], &counted(credentials.user()), &counted(credentials.password())].concat();
        let target =
            [&[5, 1, 0, 3][..], &counted(HOSTS[self.random.below(HOSTS.len())]), &[0, 80 + self.random.below(2) as u8]]
                .concat();
        let (mut near, far) = tokio::io::duplex(1024);
        block_on(near.write_all(&[login, target].concat())).unwrap();
        self.incoming.send(far).unwrap();
        self.clients.push(near);
    }

    fn answer(&mut self) {
        let mut asked = self.fakes.asked.lock();
        if !asked.is_empty() {
            let which = self.random.below(asked.len());
            let (host, sender) = asked.remove(which);
            let saving = |action| Answer::SaveHost(host.clone(), action);
            let answers =
                [Answer::Once, Answer::ForSession, Answer::declined(), saving(Action::Allow), saving(Action::Deny)];
            let _ = sender.send(self.random.pick(&answers).clone());
        }
    }

    fn change_from_outside(&mut self) {
        let state = &mut *self.fakes.machine.world.lock();
        let file = state.disk.locate(None);
        match self.random.below(4) {
            0 => state.clock.advance_to(state.clock.now() + Duration::from_secs(6)),
            _ if self.lock.is_some() => self.lock = self.lock.take().filter(|_| self.random.one_in(2)),
            1 => self.lock = state.disk.open_anywhere(&file).ok().filter(disk::Handle::try_lock),
            _ => state.disk.edit(&file, |text| text.extend(b"# from outside\n")).unwrap(),
        }
    }
}

/// The recording and, if every client stayed, how many were let through.
fn record(seed: u64, semantics: Semantics) -> (String, Option<usize>) {
    let (script, mut random) = (Script::default(), Seeded::new(seed));
    let world = World::new(&script, Arc::new(LiteralEvaluator), Box::new(RandomFaults(Seeded::new(0), usize::MAX)));
    let machine = Machine { world: world.clone(), session: SessionNo(0), name: "main".into() };
    let (incoming, arrivals) = mpsc::unbounded_channel();
    let (spawned, asked) = Default::default();
    let fakes = Arc::new(FakePorts { machine: machine.clone(), incoming: Lock::new(Some(arrivals)), spawned, asked });
    let mut ports = Ports::new(Arc::new(machine), fakes.clone());
    (ports.net, ports.spawn) = (fakes.clone(), fakes.clone());
    let mut config = SessionConfig::new(script.home());
    config.semantics = semantics;
    let recorder = Recorder::attach(&config, &mut ports);
    let session = block_on(Session::start(config, ports)).unwrap();
    session.begin_turn(TurnConfig::default());
    let proxy = block_on(Proxy::start(&session, ProxyConfig::default())).unwrap();
    let credentials = proxy.credentials(None, None);
    world.lock().chooser = Box::new(RandomFaults(Seeded::new(random.bits()), *random.pick(&[15, 60, usize::MAX])));

    let (calm, stays) = (*random.pick(&[1, 4, 30]), random.one_in(2));
    let mut rig = Rig { random, fakes, tasks: Executor::new(), incoming, clients: Vec::new(), lock: None };
    for _ in 0..60 {
        match rig.random.below(8) {
            0..3 => rig.connect(&credentials),
            3..6 => rig.answer(),
            6 if !stays && !rig.clients.is_empty() => drop(rig.clients.remove(rig.random.below(rig.clients.len()))),
            _ => rig.change_from_outside(),
        }
        (0..rig.random.below(2 * calm + 1)).for_each(|_| _ = rig.move_a_task());
    }
    credentials.withdraw();
    rig.lock = None;
    while rig.move_a_task() {}

    let was_let_through = |client: &mut DuplexStream| {
        let mut reply = [0; REPLY_AT + 1];
        block_on(poll_once(client.read_exact(&mut reply)));
        reply[REPLY_AT] == CONNECTION_REFUSED
    };
    let allowed = stays.then(|| rig.clients.iter_mut().map(was_let_through).filter(|was| *was).count());
    (recorder.recording().text, allowed)
}

/// In these an owner leaves between the end of its commit and its verdict, which is rare.
const LAST_MOMENT_EXITS: [u64; 2] = [1185, 4455];

#[test]
fn any_recording_replays_to_the_verdicts_that_the_clients_got() {
    let seeds = std::env::var("PERMITSIM_RECORDINGS").map_or(250, |count| count.parse().unwrap());
    let mut unseen =
        vec!["race", "hold", "disconnect", "withdraw", "unlock", "append", "lookup", "in-doubt", "after ="];
    for seed in (0..seeds).chain(LAST_MOMENT_EXITS) {
        let semantics = if seed % 4 == 3 { Semantics::CODEX } else { Semantics::STRICT };
        let (text, let_through) = record(seed, semantics);
        let scenario = Scenario::parse("recording.toml", &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let outcome = Replay::new(&scenario).seed(seed).run();
        let is_faithful = outcome.mismatches.is_empty() && outcome.failure.is_none();
        assert!(is_faithful && (outcome.ok() || semantics != Semantics::STRICT), "{text}{}", outcome.timeline());

        let allowed = |step: &Step| if let Step::Expect(expect) = step { expect.allowed.clone() } else { None };
        let expected: usize =
            scenario.script.steps.iter().filter_map(|step| allowed(step)).map(|ids| ids.0.len()).sum();
        assert!(let_through.is_none_or(|seen| seen == expected), "seed {seed} let {let_through:?} through:\n{text}");
        unseen.retain(|step| !text.contains(step));
    }
    assert_eq!(unseen, [""; 0]);
}
