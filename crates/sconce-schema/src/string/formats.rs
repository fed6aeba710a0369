//! The formats of drafts 4 to 2020-12, as patterns. Where no automaton is exact, a subset and a superset stand in.

use super::{Language, pattern::compile};
use crate::{Limits, options::Meter};
use std::sync::OnceLock;

const HEX: &str = "[0-9A-Fa-f]";

/// RFC 3987's `ucschar` and `iprivate`, as the insides of a class.
const INTERNATIONAL: &str = concat!(
    r"\u{A0}-\u{D7FF}\u{F900}-\u{FDCF}\u{FDF0}-\u{FFEF}\u{10000}-\u{1FFFD}\u{20000}-\u{2FFFD}\u{30000}-\u{3FFFD}",
    r"\u{40000}-\u{4FFFD}\u{50000}-\u{5FFFD}\u{60000}-\u{6FFFD}\u{70000}-\u{7FFFD}\u{80000}-\u{8FFFD}",
    r"\u{90000}-\u{9FFFD}\u{A0000}-\u{AFFFD}\u{B0000}-\u{BFFFD}\u{C0000}-\u{CFFFD}\u{D0000}-\u{DFFFD}\u{E1000}-\u{EFFFD}"
);
const PRIVATE: &str = r"\u{E000}-\u{F8FF}\u{F0000}-\u{FFFFD}\u{100000}-\u{10FFFD}";

const BEYOND_ASCII: &str = r"\u{80}-\u{10FFFF}";

/// RFC 5322's `atext`, as the end of a class.
const ATOM: &str = "A-Za-z0-9!#$%&'*+/=?^_`{|}~-";

const POINTER: &str = "(/([^~/]|~[01])*)*";

/// A format's name, the pattern of the strings that surely have it, and that of all that may, if it is wider.
type Format = (&'static str, fn() -> String, Option<fn() -> String>);

const FORMATS: [Format; 19] = [
    ("date", date, None),
    ("time", || time(false), Some(|| time(true))),
    ("date-time", || format!("{}[Tt]{}", date(), time(false)), Some(|| format!("{}[Tt]{}", date(), time(true)))),
    ("duration", duration, None),
    ("email", email, Some(|| loose_email(""))),
    ("idn-email", email, Some(|| loose_email(BEYOND_ASCII))),
    ("hostname", hostname, Some(|| loose_hostname(""))),
    ("idn-hostname", hostname, Some(|| loose_hostname(BEYOND_ASCII))),
    ("ipv4", ipv4, None),
    ("ipv6", ipv6, None),
    ("uri", || uri(false, "", ""), None),
    ("uri-reference", || uri(true, "", ""), None),
    ("iri", || uri(false, INTERNATIONAL, PRIVATE), None),
    ("iri-reference", || uri(true, INTERNATIONAL, PRIVATE), None),
    ("uri-template", || uri_template(""), Some(|| uri_template("=,!@|"))),
    ("uuid", || format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"), None),
    ("json-pointer", || POINTER.to_owned(), None),
    ("relative-json-pointer", || relative_pointer(""), Some(|| relative_pointer("([+-][0-9]+)?"))),
    ("regex", regex, Some(|| "[^]*".to_owned())),
];

/// The strings that surely have a known format, and those that possibly do.
pub(crate) fn format(name: &str) -> Option<[Language; 2]> {
    static LANGUAGES: [OnceLock<[Language; 2]>; FORMATS.len()] = [const { OnceLock::new() }; FORMATS.len()];
    let index = FORMATS.iter().position(|format| format.0 == name)?;
    let build = || {
        let ((_, sure, wider), meter) = (FORMATS[index], &mut Meter::new(Limits::default()));
        let longest = match name.trim_start_matches("idn-") {
            "hostname" => 253,
            "email" => 254,
            _ => crate::UNBOUNDED,
        };
        let whole =
            |pattern: fn() -> String, meter: &mut Meter| compile(&format!("^({})$", pattern()), meter).ok().flatten();
        let sure = whole(sure, meter)?.intersect(&Language::sized(0, longest)?, meter).ok().flatten()?;
        Some([sure.clone(), wider.map_or(Some(sure), |wider| whole(wider, meter))?])
    };
    Some(LANGUAGES[index].get_or_init(|| build().expect("every format's pattern compiles")).clone())
}

fn relative_pointer(adjustment: &str) -> String {
    format!("(0|[1-9][0-9]*){adjustment}(#|{POINTER})")
}

fn loose_hostname(more: &str) -> String {
    let label = format!("[A-Za-z0-9{more}]([A-Za-z0-9{more}-]*[A-Za-z0-9{more}])?");
    format!(r"{label}(\.{label})*")
}

fn loose_email(more: &str) -> String {
    format!(r#"([.{more}{ATOM}]+|"[ -~{more}]*")@({}|\[[!-~]+\])"#, loose_hostname(more))
}

fn date() -> String {
    let by_four = "0[48]|[2468][048]|[13579][26]";
    let days = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    format!("([0-9]{{4}}-({days})|([0-9]{{2}}({by_four})|(00|{by_four})00)-02-29)")
}

/// Whether a leap second is one depends on the offset. Unless `is_loose`, it is admitted only in UTC.
fn time(is_loose: bool) -> String {
    let (minute, fraction) = ("([01][0-9]|2[0-3]):[0-5][0-9]", r"(\.[0-9]+)?");
    let leap = if is_loose { format!("|{minute}:60{fraction}[+-]{minute}") } else { String::new() };
    format!("({minute}:[0-5][0-9]{fraction}([Zz]|[+-]{minute})|23:59:60{fraction}([Zz]|[+-]00:00){leap})")
}

/// RFC 3339, appendix A: units come in order, and none between two that are present is skipped.
fn duration() -> String {
    let units = |[a, b, c]: [char; 3]| format!(r"(\d+{a}(\d+{b}(\d+{c})?)?|\d+{b}(\d+{c})?|\d+{c})");
    let (date, time) = (units(['Y', 'M', 'D']), units(['H', 'M', 'S']));
    format!(r"P({date}(T{time})?|T{time}|\d+W)")
}

/// RFC 5321's `Mailbox`, within the lengths that it gives.
fn email() -> String {
    let atom = format!("[{ATOM}]+");
    let quoted = r#""([ !#-\[\]-~]|\\[ -~]){1,31}""#;
    format!(r"((?=[^@]{{1,64}}@){atom}(\.{atom})*|{quoted})@({}|\[({}|IPv6:{})\])", hostname(), ipv4(), ipv6())
}

/// Labels that start with `xn--` are left out: only decoding them shows whether they are valid.
fn hostname() -> String {
    let label = "(?![Xx][Nn]--)[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
    format!(r"{label}(\.{label})*")
}

fn ipv4() -> String {
    let byte = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
    format!(r"({byte}(\.{byte}){{3}})")
}

fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let last_two = format!("({group}:{group}|{})", ipv4());
    let mut forms = vec![format!("({group}:){{6}}{last_two}")];
    for after in 0..=7 {
        let head = if after == 7 { String::new() } else { format!("(({group}:){{0,{}}}{group})?", 6 - after) };
        let tail = match after {
            0 => String::new(),
            1 => group.clone(),
            _ => format!("({group}:){{{}}}{last_two}", after - 2),
        };
        forms.push(format!("{head}::{tail}"));
    }
    format!("({})", forms.join("|"))
}

/// RFC 3986, or RFC 3987 with its further characters.
fn uri(may_be_relative: bool, international: &str, private: &str) -> String {
    let plain = r"A-Za-z0-9._~!$&'()*+,;=\-";
    let char = |more: &str| format!("([{plain}{international}{more}]|%{HEX}{HEX})");
    let host = format!(r"(\[({}|[Vv]{HEX}+\.[{plain}:]+)\]|{}*)", ipv6(), char(""));
    let (segment, path) = (char(":@"), format!("(/{}*)?", char(":@/")));
    let rooted = format!("//({}*@)?{host}(:[0-9]*)?{path}|/({segment}+{path})?", char(":"));
    let scheme = "[A-Za-z][A-Za-z0-9+.-]*:";
    let start = if may_be_relative {
        format!("({scheme})?({rooted})?|({scheme}{segment}+|{}+){path}", char("@"))
    } else {
        format!("{scheme}({rooted}|{segment}+{path})?")
    };
    format!(r"({start})(\?{}*)?(#{}*)?", char(&format!(":@/?{private}")), char(":@/?"))
}

/// RFC 6570, with the apostrophe that its erratum 6937 admits.
fn uri_template(reserved: &str) -> String {
    let encoded = format!("%{HEX}{HEX}");
    let char = format!("([A-Za-z0-9_]|{encoded})");
    let variable = format!(r"{char}(\.?{char})*(:[1-9][0-9]{{0,3}}|\*)?");
    format!(
        r"([!#$&-;=?-\[\]_a-z~{INTERNATIONAL}{PRIVATE}]|{encoded}|\{{[+#./;?&{reserved}]?{variable}(,{variable})*\}})*"
    )
}

/// Groups have no name and nest three deep, a lookaround holds no group, a count is one number or an evidently rising pair, and a range stays within one of
/// `a-z`, `A-Z` and `0-9`, from its start.
fn regex() -> String {
    let escape = r"\\([dDwWsSfnrtv^$\\.*+?()\[\]{}|/]|c[A-Za-z])";
    let class = format!(r"\[\^?(-?([^\\\[\]\^&~-]|{escape}|\\-|a-[a-z]|A-[A-Z]|[01]-[1-9])+-?)?\]");
    let count = r"(([*+?]|\{[0-9]{1,3},?\}|\{[01],[1-9]\}|\{[0-9],[1-9][0-9]{1,2}\})\??)?";
    let flat = format!(r"([^\\^$*+?()\[\]{{}}|]|{escape}|{class}){count}|[\^$|]|\\[bB]");
    let nested = (0..3).fold(flat.clone(), |inner, _| format!(r"{flat}|\((\?:)?({inner})*\){count}"));
    format!(r"({nested}|\(\?<?[=!]({flat})*\))*")
}
