#![doc = include_str!("../README.md")]

pub mod http;
pub mod tls;

mod plain_certificates;
mod verifier;
