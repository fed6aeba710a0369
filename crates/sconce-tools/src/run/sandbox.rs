//! bubblewrap's arguments: no network, no other process, no file that can be written, and no local socket.

use std::{ffi::OsString, fs::File, io};

const WALLS: &str =
    "--ro-bind / / --dev /dev --proc /proc --tmpfs /run --unshare-all --cap-drop ALL --die-with-parent --new-session";

/// The arguments before the program's, and a file that must stay open until it has started.
///
/// A socket's file can be connected to even where it is read-only, so a filter forbids making a socket at all.
#[cfg(target_os = "linux")]
pub(super) fn arguments() -> io::Result<(Vec<OsString>, File)> {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    use std::{
        io::{Seek, Write},
        os::fd::AsRawFd,
    };
    let compile = || {
        let calls = [libc::SYS_socket, libc::SYS_connect, libc::SYS_io_uring_setup].map(|call| (call as _, Vec::new()));
        let (refusal, architecture) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
        BpfProgram::try_from(SeccompFilter::new(calls.into(), SeccompAction::Allow, refusal, architecture)?)
    };
    let mut file = File::from(rustix::fs::memfd_create("filter", rustix::fs::MemfdFlags::empty())?);
    for step in compile().map_err(io::Error::other)? {
        file.write_all(&[&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat())?;
    }
    file.rewind()?;
    Ok((format!("{WALLS} --seccomp {} --", file.as_raw_fd()).split(' ').map(OsString::from).collect(), file))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn arguments() -> io::Result<(Vec<OsString>, File)> {
    Err(io::Error::other(format!("the sandbox (bwrap {WALLS}) needs Linux")))
}
