//! The uniform half of keys and fresh ciphertexts, expanded from a public seed. Stored data depends on this definition.
//!
//! Each digit and prime has its own ChaCha20 stream (RFC 8439): the key is the seed, the nonce is the little-endian
//! words `(digit, prime, 0)` and the counter starts at 0. Each little-endian word `w` of the stream gives the residue
//! `floor(w q / 2^32)`, unless `w q mod 2^32 < 2^32 mod q`, when it is rejected. That is exactly uniform (Lemire, 2019).

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use comte_math::Modulus;

/// A public seed. Every key and every fresh ciphertext has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// Fills one limb, in evaluation form.
    pub fn expand(&self, digit: usize, modulus: Modulus, limb: &mut [u32]) {
        const BATCH: usize = 512;
        let q = modulus.value();
        let mut nonce = [0; 12];
        nonce[..4].copy_from_slice(&(digit as u32).to_le_bytes());
        nonce[4..8].copy_from_slice(&q.to_le_bytes());
        let mut stream = ChaCha20::new(&self.0.into(), &nonce.into());
        let threshold = q.wrapping_neg() % q;
        let mut filled = 0;
        while filled < limb.len() {
            let mut bytes = [0; 4 * BATCH];
            stream.apply_keystream(&mut bytes);
            let (mut accepted, mut count) = ([0; BATCH], 0);
            for &word in bytes.as_chunks().0 {
                let product = u64::from(u32::from_le_bytes(word)) * u64::from(q);
                accepted[count % BATCH] = (product >> 32) as u32;
                count += usize::from(product as u32 >= threshold);
            }
            let count = count.min(limb.len() - filled);
            limb[filled..][..count].copy_from_slice(&accepted[..count]);
            filled += count;
        }
    }
}
