//! The speed of matrix products on weights that do not fit in the cache, for each instruction set that is present.
//!
//!     cargo bench -p sconce-kernel

use sconce_kernel::{Arena, Encoding, Kernel};
use std::{hint::black_box, io, time::Instant};

const SHAPE: [usize; 2] = [5120, 1024];
const MATRICES: usize = 48;

fn main() -> io::Result<()> {
    for (encoding, bytes_per_block) in [(Encoding::Q8_0, 34), (Encoding::Q4_0, 18), (Encoding::Bf16, 64)] {
        let arena = Arena::default();
        let read = |rows: std::ops::Range<usize>, buffer: &mut Vec<u8>| {
            buffer.resize(rows.len() * SHAPE[1] / 32 * bytes_per_block, 0x3C);
            io::Result::Ok(())
        };
        let pack = |_| Kernel::best().pack(&arena, SHAPE, encoding, false, read);
        let matrices = (0..MATRICES).map(pack).collect::<Result<Vec<_>, _>>()?;
        for kernel in Kernel::all().filter(|kernel| kernel.name() != "portable") {
            print!("{encoding:?} on {}, G multiply-adds/s by rows:", kernel.name());
            for count in [1, 2, 4, 5, 6, 10, 20, 60, 240] {
                let inputs = vec![0.5; count * SHAPE[1]];
                let time = |_| {
                    let clock = Instant::now();
                    matrices.chunks(1).for_each(|matrix| _ = black_box(kernel.multiply(matrix, &inputs, None)));
                    clock.elapsed()
                };
                let least = rayon::scope(|_| (0..3).map(time).min()).unwrap_or_default();
                print!("  {count}: {:.0}", (count * MATRICES * SHAPE[0] * SHAPE[1]) as f64 / least.as_nanos() as f64);
            }
            println!();
        }
    }
    Ok(())
}
