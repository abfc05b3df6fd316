//! How the clients and origins of one seed behave on turmoil.

use permitsim_checker::history::{ClientFlaw, OriginFlaw};
use permitsim_engine::network::Protocol;
use strum::VariantArray;

use crate::scenario::{Habit, Peers, Request, for_checker};
use crate::simulator::world::Seeded;

/// For each kind of departure, the odds against it. 0 is never.
pub(super) struct PeerVariety {
    habit: usize,
    client_flaw: usize,
    origin_flaw: usize,
}

impl PeerVariety {
    pub(super) fn new(dice: &mut Seeded) -> Self {
        Self {
            habit: *dice.pick(&[0, 4, 8, 16]),
            client_flaw: *dice.pick(&[0, 3, 8]),
            origin_flaw: *dice.pick(&[0, 0, 4]),
        }
    }

    pub(super) fn draw(&self, request: &Request, dice: &mut Seeded) -> Peers {
        let protocol = request.protocol();
        let mut has = |odds| odds > 0 && dice.one_in(odds);
        let (has_client_flaw, has_origin_flaw) = (has(self.client_flaw), has(self.origin_flaw));
        let is_costly = |habit| matches!(habit, Habit::LargeBody | Habit::LargeHeader);
        let habits =
            Habit::VARIANTS.iter().copied().filter(|habit| has(self.habit * if is_costly(*habit) { 4 } else { 1 }));
        let habits = habits.collect();
        let client_flaws = ClientFlaw::VARIANTS.iter().filter(|flaw| flaw.fits(for_checker::protocol(protocol)));
        let origin_flaws =
            OriginFlaw::VARIANTS.iter().filter(|flaw| protocol == Protocol::Http || flaw.prevents_a_connection());
        Peers {
            habits,
            client_flaw: dice.any(client_flaws).copied().filter(|_| has_client_flaw),
            origin_flaw: dice.any(origin_flaws).copied().filter(|_| has_origin_flaw),
            first_address_only: has_origin_flaw && dice.one_in(2),
        }
    }
}
