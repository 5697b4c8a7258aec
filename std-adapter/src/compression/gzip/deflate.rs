//! One deflate stream, made on several threads.
//!
//! The input is cut into parts of a fixed size. Each part is deflated alone and ends on a byte, so the results can be
//! joined. The stream is the same however many threads there are.

use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{array, io, mem};

use batchling::Bytes;
use flate2::{Compress, Compression, FlushCompress, Status};

/// The input of one part. On JSON, cutting it so costs 0.3% more bytes.
const PART_LEN: usize = 64 << 10;
/// A part may refer back to this much of the part before it.
const DICTIONARY_LEN: usize = 16 << 10;
/// The parts that are handed out at once. They hold a batch of the default size.
const PARTS: usize = 4;
/// With the runner's.
const MAX_THREADS: usize = 4;

/// Deflates on the calling thread, with the help of one more thread for each further core.
pub(super) struct Deflater {
    state: Compress,
    /// The end of the part that was filled last.
    dictionary: Vec<u8>,
    work: Arc<Work>,
    helpers: Vec<JoinHandle<()>>,
}

impl Deflater {
    pub fn new(level: Compression) -> io::Result<Self> {
        let parts = array::from_fn(|_| Mutex::new(Part::new()));
        let work = Arc::new(Work { parts, untaken: Mutex::new(Some(0..0)), has_news: Condvar::new() });
        let (state, dictionary) = (Compress::new(level, false), Vec::with_capacity(DICTIONARY_LEN));
        let mut deflater = Self { state, dictionary, work, helpers: Vec::new() };
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) {
            let (work, mut state) = (deflater.work.clone(), Compress::new(level, false));
            let helper = thread::Builder::new().name("batchling-gzip".into());
            deflater.helpers.push(helper.spawn(move || work.help(&mut state))?);
        }
        Ok(deflater)
    }

    /// Deflates `input` to the start of `output`, and gives the length.
    pub fn deflate(&mut self, mut input: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        let mut len = 0;
        self.dictionary.clear();
        while !input.is_empty() {
            let count = input.len().div_ceil(PART_LEN).min(PARTS);
            let parts = &self.work.parts[..count];
            parts.iter().for_each(|part| lock(part).fill(&mut input, &mut self.dictionary));
            self.work.hand_out(count);
            while let Some(mut part) = self.work.take(lock(&self.work.untaken)) {
                part.deflate(&mut self.state);
            }
            for part in parts {
                // This waits for a helper that has the part.
                let part = lock(part);
                let deflated = &part.output[..part.output_len?];
                output.get_mut(len..len + deflated.len())?.copy_from_slice(deflated);
                len += deflated.len();
            }
        }
        Some(len)
    }
}

impl Drop for Deflater {
    fn drop(&mut self) {
        *lock(&self.work.untaken) = None;
        self.work.has_news.notify_all();
        self.helpers.drain(..).for_each(|helper| _ = helper.join());
    }
}

/// What the threads share.
struct Work {
    parts: [Mutex<Part>; PARTS],
    /// The parts that no thread has begun. It is `None` once the helpers must end.
    untaken: Mutex<Option<Range<usize>>>,
    has_news: Condvar,
}

impl Work {
    fn hand_out(&self, count: usize) {
        *lock(&self.untaken) = Some(0..count);
        // The caller takes one part itself, so a small batch wakes nobody.
        (1..count.min(MAX_THREADS)).for_each(|_| self.has_news.notify_one());
    }

    /// The part is locked before `untaken` is let go. So a part that is neither untaken nor locked is done.
    fn take(&self, mut untaken: MutexGuard<'_, Option<Range<usize>>>) -> Option<MutexGuard<'_, Part>> {
        Some(lock(&self.parts[untaken.as_mut()?.next()?]))
    }

    fn help(&self, state: &mut Compress) {
        let is_idle = |untaken: &mut Option<Range<usize>>| untaken.as_ref().is_some_and(Range::is_empty);
        let wait = || self.has_news.wait_while(lock(&self.untaken), is_idle).unwrap_or_else(PoisonError::into_inner);
        while let Some(mut part) = self.take(wait()) {
            part.deflate(state);
        }
    }
}

struct Part {
    dictionary: Vec<u8>,
    input: Vec<u8>,
    input_len: usize,
    is_last: bool,
    output: Vec<u8>,
    /// It is `None` until the part is deflated, and stays so if that fails.
    output_len: Option<usize>,
}

impl Part {
    fn new() -> Self {
        // At level 1, a byte can take nine bits.
        let (input, output) = (vec![0; PART_LEN], vec![0; PART_LEN + PART_LEN / 4]);
        Self {
            dictionary: Vec::with_capacity(DICTIONARY_LEN),
            input,
            input_len: 0,
            is_last: false,
            output,
            output_len: None,
        }
    }

    /// Takes the front of `input`, and the `dictionary` that the part before has left. Leaves one for the next part.
    fn fill(&mut self, input: &mut Bytes<'_>, dictionary: &mut Vec<u8>) {
        self.input_len = input.read(&mut self.input).len();
        (self.is_last, self.output_len) = (input.is_empty(), None);
        mem::swap(&mut self.dictionary, dictionary);
        dictionary.clear();
        if !self.is_last {
            dictionary.extend(&self.input[PART_LEN - DICTIONARY_LEN..]);
        }
    }

    fn deflate(&mut self, state: &mut Compress) {
        state.reset();
        if !self.dictionary.is_empty() && state.set_dictionary(&self.dictionary).is_err() {
            return;
        }
        let (flush, done) =
            if self.is_last { (FlushCompress::Finish, Status::StreamEnd) } else { (FlushCompress::Sync, Status::Ok) };
        let (before, input) = (state.total_out(), &self.input[..self.input_len]);
        let is_done = state.compress(input, &mut self.output, flush).is_ok_and(|status| status == done);
        // Deflate leaves something behind only when the output is full.
        self.output_len = Some((state.total_out() - before) as usize).filter(|&len| is_done && len < self.output.len());
    }
}

/// A panic leaves a part with no output, so its batch goes uncompressed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
