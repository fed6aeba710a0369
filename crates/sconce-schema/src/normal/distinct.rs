//! Checks that a unique array can always find enough different items.
//!
//! The matcher makes sure only that the item at hand can be new. That is enough if no choice of earlier items can use
//! up the values of a position that must be filled. An array for which this cannot be shown is refused.

use super::{ArrayShape, INFINITE, NodeId, ObjectShape, build::Builder};
use crate::{
    UNBOUNDED,
    error::{Fault, Outcome},
    number::value_hash,
    string::StringSet,
};
use foldhash::{HashSet, quality::FixedState};

/// Bounds on the number of values in a set, both cut off at the number that was asked about.
#[derive(Clone, Copy)]
struct Variety {
    least: u64,
    most: u64,
}

impl Variety {
    fn exactly(count: u64) -> Self {
        Self { least: count, most: count }
    }

    fn times(self, other: Self) -> Self {
        Self { least: self.least.saturating_mul(other.least), most: self.most.saturating_mul(other.most) }
    }

    fn plus(self, other: Self) -> Self {
        Self { least: self.least.saturating_add(other.least), most: self.most.saturating_add(other.most) }
    }

    /// Of a union whose parts may overlap.
    fn or(self, other: Self) -> Self {
        Self { least: self.least.max(other.least), ..self.plus(other) }
    }
}

const SOME: Variety = Variety { least: 1, most: u64::MAX };

/// How far into items the count looks.
const DEPTH: u32 = 5;

impl Builder<'_> {
    /// Removes the unique arrays that need more values than there are.
    pub(super) fn check_distinct(&mut self) -> Outcome<()> {
        let mut nodes = std::mem::take(&mut self.nodes);
        let mut empty = Vec::new();
        let outcome = nodes.iter().enumerate().try_for_each(|(id, node)| {
            for (index, shape) in node.arrays.iter().enumerate() {
                let checked = match shape.distinct {
                    Some(true) if shape.owed(shape.start(), &self.sizes) != INFINITE => self.has_enough(shape, &nodes),
                    Some(false) if shape.max >= 2 && (0..2).all(|i| self.sizes[shape.item(i) as usize] != INFINITE) => {
                        shape.check_repeat(&self.sizes).map(|()| true)
                    }
                    _ => Ok(true),
                };
                if !checked.map_err(|fault| fault.at(self.algebra.place(self.terms[id])))? {
                    empty.push((id, index));
                }
            }
            Outcome::Ok(())
        });
        empty.iter().rev().for_each(|&(id, index)| drop(nodes[id].arrays.remove(index)));
        self.nodes = nodes;
        if outcome.is_err() || empty.is_empty() {
            return outcome;
        }
        self.measure()?;
        self.check_distinct()
    }

    fn has_enough(&mut self, shape: &ArrayShape, nodes: &[super::Node]) -> Outcome<bool> {
        // Each demand is a node, how many of its values must be used, and how many may be gone before the last is.
        let mut demands = Vec::new();
        // If one item is wanted, a value that would do is either still free or has been counted.
        if let Some(start) = shape.tallies.first().filter(|_| !shape.wants_one_each) {
            let ways = shape.tallies.iter().map(|tally| tally.shortest.0).filter(|&items| items != INFINITE);
            let longest = ways.max().unwrap_or(0).max(start.shortest.0);
            let onward =
                (0..).zip(&shape.tallies).flat_map(|(own, tally)| tally.edges.iter().filter(move |edge| edge.1 != own));
            let items: HashSet<_> =
                onward.map(|edge| edge.0).filter(|&node| self.sizes[node as usize] != INFINITE).collect();
            demands.extend(items.into_iter().map(|node| (node, 0, longest + shape.tallies.len() as u64)));
        } else {
            let listed = shape.min.min(shape.prefix.len() as u32);
            for index in 0..shape.min.min(listed + 1) {
                let (item, own) = (shape.item(index), if index < listed { 1 } else { u64::from(shape.min - listed) });
                let (mut same, mut rivals) = (own, own);
                for earlier in (0..index).map(|index| shape.item(index)) {
                    let both = self.algebra.and(self.terms[item as usize], self.terms[earlier as usize])?;
                    same += u64::from(earlier == item);
                    rivals += u64::from(!self.algebra.is_evidently_empty(both)?);
                }
                demands.push((item, same, rivals));
            }
        }
        let mut is_sure = true;
        for (node, needed, wanted) in demands.into_iter().filter(|demand| demand.2 > 1) {
            let variety = self.variety(node, wanted, DEPTH, nodes)?;
            if variety.most < needed {
                return Ok(false);
            }
            is_sure &= variety.least >= wanted;
        }
        let cause = "`uniqueItems` with `minItems` or `minContains` may run out of different values here; allow more values, or lower the minimum";
        if is_sure { Ok(true) } else { Err(Fault::unsupported(cause)) }
    }

    fn variety(&mut self, id: NodeId, enough: u64, depth: u32, nodes: &[super::Node]) -> Outcome<Variety> {
        let (node, meter) = (&nodes[id as usize], &mut self.algebra.meter);
        meter.spend(20)?;
        for set in &node.strings {
            if set.count(enough, meter)? >= enough {
                return Ok(Variety { least: enough, ..SOME });
            }
        }
        let strings = node.strings.iter().flat_map(StringSet::members).map(|text| (text, 0));
        let numbers = node.numbers.iter().flat_map(|shape| shape.completions(b""));
        let mut scalars = HashSet::default();
        for scalar in
            strings.chain(numbers.map(|text| (String::new(), value_hash(text.as_bytes(), &FixedState::default()) | 1)))
        {
            meter.spend(50)?;
            if scalars.insert(scalar) && scalars.len() as u64 >= enough {
                return Ok(Variety { least: enough, ..SOME });
            }
        }
        let (mut arrays, mut objects) = (Variety::exactly(0), Variety::exactly(0));
        for shape in &node.arrays {
            if shape.owed(shape.start(), &self.sizes) != INFINITE {
                arrays =
                    arrays.or(if depth == 0 { SOME } else { self.array_variety(shape, enough, depth - 1, nodes)? });
            }
        }
        for shape in &node.objects {
            if shape.measure(&self.sizes) != INFINITE {
                objects =
                    objects.or(if depth == 0 { SOME } else { self.object_variety(shape, enough, depth - 1, nodes)? });
            }
        }
        Ok(Variety::exactly(scalars.len() as u64 + u64::from(node.words.count_ones())).plus(arrays).plus(objects))
    }

    fn array_variety(
        &mut self,
        shape: &ArrayShape,
        enough: u64,
        depth: u32,
        nodes: &[super::Node],
    ) -> Outcome<Variety> {
        if !shape.tallies.is_empty() {
            return Ok(SOME);
        }
        let (mut total, mut of_length) = (Variety::exactly(0), Variety::exactly(1));
        for length in 0..=shape.max {
            total = if length >= shape.min { total.plus(of_length) } else { total };
            if of_length.most == 0 || total.least >= enough || length == shape.max {
                break;
            }
            let mut item = self.variety(shape.item(length), enough + u64::from(length), depth, nodes)?;
            if shape.compares_items() {
                item.least = if shape.is_unique() { item.least.saturating_sub(length.into()) } else { 0 };
                if item.least == 0 {
                    return Ok(total.or(SOME));
                }
            }
            of_length = of_length.times(item);
        }
        Ok(if total.least >= enough { total.or(SOME) } else { total })
    }

    fn object_variety(
        &mut self,
        shape: &ObjectShape,
        enough: u64,
        depth: u32,
        nodes: &[super::Node],
    ) -> Outcome<Variety> {
        let mut regions =
            shape.regions.iter().filter(|region| self.sizes[region.value as usize] != INFINITE).peekable();
        let is_plain = regions.peek().is_none() && shape.choices.is_empty() && shape.min == 0 && shape.max == UNBOUNDED;
        if shape.max as usize > shape.required.len() + shape.witnesses.len()
            && regions.any(|region| region.names.is_endless(0))
        {
            return Ok(Variety { least: enough, ..SOME });
        }
        let mut total = Variety::exactly(1);
        for key in shape.keys.iter().filter(|key| key.choice.is_none() && (key.required || shape.max == UNBOUNDED)) {
            let may_lack = Variety::exactly((!key.required && shape.min == 0).into());
            total = total.times(self.variety(key.value, enough, depth, nodes)?.plus(may_lack));
            if total.least >= enough {
                return Ok(total.or(SOME));
            }
        }
        Ok(if is_plain { total } else { total.or(SOME) })
    }
}
