//! Sends each log line to `defmt`, to `log`, or nowhere.

macro_rules! emit {
    ($level:ident, $format:literal $(, $argument:expr)*) => {{
        #[cfg(all(feature = "defmt", target_os = "none"))]
        defmt::$level!($format $(, $argument)*);
        #[cfg(feature = "log")]
        $crate::common::unwind::contain(|| log::$level!(target: "batchling", $format $(, $argument)*));
        // Arguments count as used, but are not worked out.
        $(let _ = || _ = &$argument;)*
    }};
}

pub(crate) use emit;
