//! A vector in 48 bytes: the side that it lies on of each of 384 fixed planes. Near vectors have near sketches, so a
//! pass over the sketches finds the few vectors that are worth comparing. A change here needs a new `SKETCHES` name.

use super::words::mix;

pub const BYTES: usize = 48;
pub type Sketch = [u8; BYTES];

/// Turns the vector in a fixed, random way, so that each number of the result depends on all of its own.
fn turned(vector: &[f32]) -> Vec<f32> {
    let mut numbers = vector.to_vec();
    numbers.resize(vector.len().max(8 * BYTES).next_power_of_two(), 0.0);
    for round in 1..=2 {
        for (block, numbers) in numbers.chunks_mut(64).enumerate() {
            let signs = mix((round << 32) + block as u64);
            numbers.iter_mut().enumerate().for_each(|(bit, x)| *x *= 1.0 - 2.0 * f32::from(signs >> bit & 1 == 1));
        }
        // The Walsh-Hadamard transform.
        for step in (0..numbers.len().ilog2()).map(|power| 1 << power) {
            for pair in numbers.chunks_mut(2 * step) {
                let (left, right) = pair.split_at_mut(step);
                left.iter_mut().zip(right).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
            }
        }
    }
    numbers
}

pub fn of(vector: &[f32]) -> Sketch {
    let turned = turned(vector);
    std::array::from_fn(|byte| (0..8).map(|bit| u8::from(turned[8 * byte + bit] > 0.0) << bit).sum())
}

/// In how many of their bits two sketches differ.
pub fn distance(a: &Sketch, b: &Sketch) -> u32 {
    let words =
        |sketch: &Sketch| -> [u64; BYTES / 8] { std::array::from_fn(|n| u64::from_le_bytes(sketch.as_chunks().0[n])) };
    words(a).into_iter().zip(words(b)).map(|(a, b)| (a ^ b).count_ones()).sum()
}

/// Ranks sketches against a whole vector, which is closer than comparing two sketches.
pub struct Probe(Box<[[i16; 256]; BYTES]>);

impl Probe {
    pub fn new(vector: &[f32]) -> Self {
        let turned = turned(vector);
        let scale = 4000.0 / turned.iter().fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs()));
        let mut tables = Box::new([[0; 256]; BYTES]);
        for (table, numbers) in tables.iter_mut().zip(turned.chunks(8)) {
            for byte in 1..256usize {
                table[byte] = table[byte & (byte - 1)] + (numbers[byte.trailing_zeros() as usize] * scale) as i16;
            }
        }
        Self(tables)
    }

    /// Higher is nearer.
    pub fn nearness(&self, sketch: &Sketch) -> i32 {
        self.0.iter().zip(sketch).map(|(table, byte)| i32::from(table[usize::from(*byte)])).sum()
    }
}
