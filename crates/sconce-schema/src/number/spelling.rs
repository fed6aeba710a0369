//! Ways to finish a number's text, for closing a document and for finding a value that an array does not yet hold.

use super::{Decimal, Form, NumberShape, Section, numeral::Numeral};

impl NumberShape {
    /// Texts that finish the viable `text` as a member, short ones first. Every reachable value has one.
    pub fn completions<'a>(&'a self, text: &'a [u8]) -> Box<dyn Iterator<Item = String> + 'a> {
        let numeral = Numeral::read(text);
        let as_it_is = (numeral.section.is_complete() && self.accepts(text)).then(String::new).into_iter();
        if numeral.section.is_in_exponent() {
            // Zero stays zero under every exponent.
            let count = if numeral.significant().next().is_none() { 1 } else { usize::MAX };
            let sizes = self.exponents(&numeral).flat_map(|(negative, sizes)| sizes.map(move |size| (negative, size)));
            return Box::new(as_it_is.chain(sizes.take(count).map(move |(negative, size)| {
                let sign = if negative && numeral.section == Section::Mark { "-" } else { "" };
                let written = numeral.exponent.iter().skip_while(|&&digit| digit == b'0').count();
                format!("{sign}{}", size.to_string().get(written..).unwrap_or_default())
            })));
        }
        let side = &self.sides[usize::from(numeral.negative)];
        let parts = self.cells(&numeral).flat_map(move |cell| cell.clip(side).collect::<Vec<_>>());
        let onward =
            parts.flat_map(|part| self.set.members_in(part)).filter_map(move |value| self.spell(&numeral, &value));
        let negative = text.is_empty().then(|| self.completions(b"-").map(|rest| format!("-{rest}")));
        Box::new(as_it_is.chain(onward).chain(negative.into_iter().flatten()))
    }

    /// The shortest text that turns `numeral` into `magnitude`, whose digits start with those written.
    fn spell(&self, numeral: &Numeral, magnitude: &Decimal) -> Option<String> {
        let plain = self.spell_plain(numeral, magnitude);
        let shifted = || self.spell_with_exponent(numeral, magnitude);
        match plain {
            // An exponent takes two bytes, and is not worth saving one or two.
            Some(plain) if plain.len() <= 8 => Some(plain),
            plain => plain.into_iter().chain(shifted()).min_by_key(String::len),
        }
    }

    fn spell_plain(&self, numeral: &Numeral, magnitude: &Decimal) -> Option<String> {
        let wants_point = numeral.section == Section::Point || self.set.form == Form::Marked;
        let places = (magnitude.fraction_digits() as usize).max(numeral.fraction.len()).max(wants_point.into());
        if places > self.notation.fraction as usize || magnitude.order() > i64::from(self.notation.integer) {
            return None;
        }
        let zeros = "0".repeat(if magnitude.is_zero() { 0 } else { (magnitude.exponent() + places as i64) as usize });
        let digits = magnitude.significant_digits() + &zeros;
        let digits = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
        let (integer, fraction) = digits.split_at(digits.len() - places);
        if self.notation.is_scientific() && integer == "0" {
            return None;
        }
        let rest = |whole: &str, written: &[u8]| {
            whole.as_bytes().starts_with(written).then(|| whole[written.len()..].to_owned())
        };
        if numeral.section.has_point() {
            return rest(fraction, numeral.fraction).filter(|_| integer.as_bytes() == numeral.integer);
        }
        Some(rest(integer, numeral.integer)? + if places > 0 { "." } else { "" } + fraction)
    }

    fn spell_with_exponent(&self, numeral: &Numeral, magnitude: &Decimal) -> Option<String> {
        if self.notation.exponent == 0 || magnitude.is_zero() {
            return None;
        }
        let mut rest =
            magnitude.significant_digits().get(numeral.significant().count()..).unwrap_or_default().to_owned();
        let mut places = numeral.fraction.len();
        if numeral.section.has_point() {
            rest.extend((rest.is_empty() && places == 0).then_some('0'));
            places += rest.len();
        } else {
            let whole = if numeral.section == Section::Zero {
                0
            } else {
                self.notation.integer as usize - numeral.integer.len()
            };
            places = rest.len().saturating_sub(whole);
            if places > 0 {
                rest.insert(whole, '.');
            }
        }
        let precision = numeral.significant().count() + rest.bytes().filter(u8::is_ascii_digit).count();
        let exponent = magnitude.order() - precision as i64 + places as i64;
        let fits = places <= self.notation.fraction as usize
            && exponent.unsigned_abs().to_string().len() <= self.notation.exponent as usize;
        let is_needless = exponent == 0 && self.notation.is_scientific();
        fits.then(|| if is_needless { rest } else { format!("{rest}e{exponent}") })
    }
}
